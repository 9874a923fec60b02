import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fedsec
from fedsec.protocols import evaluation
from tests.protocols.evaluation.support import federation, rows

FRAME = rows(600)
TRUTH = roc_auc_score(FRAME.y, FRAME.score)


def evaluate(model, fed=None):
    return evaluation.evaluate(fed or federation(FRAME), score=model, label="y", epsilon=math.inf)


def test_a_function_sees_one_row_of_its_own_features():
    seen = set()

    @evaluation.outside_model("test.row", version=1, features=["score"], classes=[1, 0])
    def model(row):
        seen.add((type(row), *row))
        return row["score"], 1 - row["score"]

    assert evaluate(model).auc.value == pytest.approx(TRUTH, abs=1e-3)
    assert seen == {(dict, "score")}


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_row_that_raises_is_left_out_alone(vectorised):
    @evaluation.outside_model("test.brittle", version=1, features="score", vectorised=vectorised)
    def model(rows):
        if np.any(rows["score"] > 0.95):
            raise ValueError
        return rows["score"]

    assert (FRAME.score > 0.95).any()
    assert evaluate(model).histogram.positives.sum() == FRAME.y[FRAME.score <= 0.95].sum()


@pytest.mark.parametrize("named", [False, True])
def test_a_fitted_classifier_is_installed_in_one_line(named):
    inputs = FRAME[["score"]] if named else FRAME[["score"]].to_numpy()
    classifier = LogisticRegression().fit(inputs, FRAME.y)
    options = {} if named else {"features": ["score"], "vectorised": False}
    model = evaluation.install_classifier("test.logistic", classifier, version=1, **options)
    result = evaluate(model)
    assert result.auc.value == pytest.approx(TRUTH, abs=1e-3)
    assert result.accuracy().value == pytest.approx(classifier.score(inputs, FRAME.y))


def test_a_model_installed_again_replaces_the_cached_scores():
    fed, install = (
        federation(FRAME),
        evaluation.outside_model("test.x", version=1, features="score"),
    )
    first = evaluate(install(lambda row: row["score"]), fed).auc.value
    second = evaluate(install(lambda row: 1 - row["score"]), fed).auc.value
    assert (first, second) == pytest.approx((TRUTH, 1 - TRUTH), abs=1e-3)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda row: row["scroe"], "failed"), (lambda row: 9 * row["score"], "outside")],
)
def test_a_broken_model_warns_the_analyst(function, message):
    model = evaluation.outside_model("test.broken", version=1, features="score")(function)
    with pytest.warns(fedsec.FedsecWarning, match=message):
        evaluate(model)


def test_only_a_model_of_rows_can_be_named():
    fedsec.table_query("model.test.table", version=1)(
        lambda frame: frame.score - frame.score.mean()
    )
    fedsec.row_query("test.other", version=1)(lambda row: [row["score"]])
    for name in ("test.table", "test.other", "os.system"):
        with pytest.raises(fedsec.InvalidArgument, match="not installed"):
            evaluate(evaluation.OutsideModel(name, 1, ("score",), (0, 1)))


def test_mistakes_are_named():
    bare = LogisticRegression().fit(FRAME[["score"]].to_numpy(), FRAME.y)
    with pytest.raises(fedsec.InvalidArgument, match="install_classifier"):
        evaluate(bare)
    with pytest.raises(fedsec.InvalidArgument, match="features="):
        evaluation.install_classifier("test.bare", bare, version=1)
    with pytest.raises(fedsec.InvalidArgument, match="Fit it first"):
        evaluation.install_classifier("test.bare", LogisticRegression(), version=1)
    with pytest.raises(fedsec.SchemaError, match="'age'"):
        evaluate(evaluation.install_classifier("test.bare", bare, version=1, features=["age"]))
    words = evaluation.outside_model("test.words", version=1, features="score", classes="ny")
    with pytest.raises(fedsec.InvalidArgument, match="predicts 'n', 'y', and not 1"):
        evaluate(words(lambda row: 0.5))
