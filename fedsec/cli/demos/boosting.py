"""The demo's classifier, with its ROC curve on rows that it has not seen."""

from fedsec.cli.demos import Demo

ORDER = 30
TITLE = "A classifier"


def run(demo: Demo) -> None:
    import fedsec
    from fedsec.protocols import boosting, evaluation

    # The table has no label of its own, so this section makes one, and a federation to hold it.
    frame = demo.frame.assign(frequent=demo.frame["mdvis"] >= 5)
    columns = {name: kind for name, kind in demo.schema.columns.items() if name != "mdvis"}
    schema = fedsec.Schema({**columns, "frequent": fedsec.Categorical([False, True])})
    tables = fedsec.data.partition(frame, 10)
    fed = fedsec.simulate(tables, schema, budget=fedsec.Budget(3, 1e-6), seed=demo.seed)
    train, test = fed.split(0.7)

    report = demo.report
    report.say("Who sees a doctor five times a year or more? Train on 70% of the rows.")
    model = boosting.train(train, label="frequent", epsilon=2)
    report.show(model, key="model")
    report.say("The parties run the model on the other 30%, and return only noisy counts.")
    quality = evaluation.evaluate(test, score=model, label="frequent", thresholds=0.25, epsilon=1)
    report.show(quality, key="evaluation", auc=quality.auc.value)
    report.save(demo.folder / "model.json", model.save)
    report.plot(demo.folder / "model-importances.png", model.plot)
    report.plot(demo.folder / "model-effect.png", lambda: model.plot_effect("disea"))
    report.plot(demo.folder / "model-roc.png", quality.plot)
