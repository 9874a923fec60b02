"""The demo's classifier, with its ROC curve on rows that it has not seen."""

from fedsec.cli.demos import Demo

ORDER = 30
TITLE = "A classifier"


def run(demo: Demo) -> None:
    from fedsec.protocols import boosting, evaluation

    report = demo.report
    train, test = demo.federation.split(0.7)
    report.say("How do people rate their own health? Boosted trees learn from 70% of the rows.")
    model = boosting.train(train, label="health", epsilon=3)
    report.show(model, key="model")

    report.say("The parties run the model on the other 30%, and return only noisy counts.")
    quality = evaluation.evaluate(
        test, score=model, label="health", positive="excellent", epsilon=1
    )
    report.show(quality, key="evaluation", auc=quality.auc.value)
    report.save(demo.folder / "model.json", model.save)
    report.plot(demo.folder / "model-importances.png", model.plot)
    report.plot(demo.folder / "model-effect.png", lambda: model.plot_effect("disea"))
    report.plot(demo.folder / "model-roc.png", quality.plot)
