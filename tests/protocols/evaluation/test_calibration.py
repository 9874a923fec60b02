import json
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.isotonic import IsotonicRegression

import fedsec
from fedsec.protocols import evaluation
from tests.protocols.evaluation.support import (
    EXACT,
    GAUSSIAN,
    LOCAL,
    PURE,
    SCHEMA,
    federation,
    rows,
)

METHODS = ["isotonic", "binning", "bbq"]
HONEST = rows(30_000)
SKEWED = HONEST.assign(score=HONEST.score**3)


def calibrate(fed, **options):
    return evaluation.calibrate(fed, **{"score": "score", "label": "y", "epsilon": 1} | options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("budget", "options", "tolerance"),
    [
        (EXACT, {"epsilon": math.inf}, 0.025),
        (GAUSSIAN, {}, 0.025),
        (PURE, {}, 0.025),
        (LOCAL, {"epsilon": 5, "local": True}, 0.04),
    ],
)
def test_the_true_probabilities_are_recovered(method, budget, options, tolerance):
    calibrator = calibrate(federation(SKEWED, budget), method=method, **options)
    probabilities = calibrator.predict_proba(SKEWED)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.abs(probabilities[:, 1] - HONEST.score).mean() < tolerance
    assert (calibrator.predict(SKEWED) == (HONEST.score > 0.5)).mean() > 0.94


def test_isotonic_keeps_the_ranking_and_matches_pooled_isotonic_regression():
    found = calibrate(federation(SKEWED, GAUSSIAN)).predict_proba(SKEWED)[:, 1]
    assert (np.diff(found[np.argsort(SKEWED.score)]) > 0).all()
    pooled = IsotonicRegression().fit_transform(SKEWED.score, SKEWED.y)
    assert np.abs(found - HONEST.score).mean() < np.abs(pooled - HONEST.score).mean()


def test_binning_gives_each_bins_own_rate():
    calibrator = calibrate(federation(SKEWED), method="binning", buckets=5, epsilon=math.inf)
    bins = SKEWED.y.groupby(calibrator.predict_proba(SKEWED)[:, 1])
    np.testing.assert_allclose(bins.mean().index, (bins.sum() + 0.5) / (bins.size() + 1))
    assert len(bins) == 5


def test_a_rare_class_keeps_its_rate():
    frame = rows(30_000, rate=0.02)
    found = calibrate(federation(frame, GAUSSIAN)).predict_proba(frame)[:, 1]
    assert found.mean() == pytest.approx(frame.y.mean(), abs=0.003)


def test_a_calibrator_is_evaluated_and_calibrated_like_a_model():
    fed = federation(SKEWED, GAUSSIAN)
    calibrator = calibrate(fed, positive=1)
    before, after, again = (
        evaluation.evaluate(fed, score=score, label="y", epsilon=1).calibration_error.value
        for score in ("score", calibrator, calibrate(fed, score=calibrator))
    )
    assert before > 0.2 and max(after, again) < 0.025


def test_a_score_with_any_bounds_for_the_first_class():
    schema = fedsec.Schema(
        {"points": fedsec.Numeric(300, 850), "paid": fedsec.Categorical(["yes", "no"])}
    )
    frame = pd.DataFrame(
        {"points": 300 + 550 * SKEWED.score, "paid": HONEST.y.map(["no", "yes"].__getitem__)}
    )
    fed = federation(frame, PURE, schema)
    calibrator = calibrate(fed, score="points", label="paid", positive="yes")
    assert calibrator.classes == ("yes", "no")
    assert np.abs(calibrator.predict_proba(frame)[:, 0] - HONEST.score).mean() < 0.02


def test_every_class_of_a_model_is_calibrated():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 20_000)
    truth = softmax(np.outer(x, [-1, 0, 1]), axis=1)
    codes = (rng.random((len(x), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    frame = pd.DataFrame({"x": x, "y": np.array(["low", "mid", "high"])[codes]})
    classes = fedsec.Categorical(["low", "mid", "high", "unused"])
    schema = fedsec.Schema({"x": fedsec.Numeric(-3, 3), "y": classes})

    @evaluation.outside_model(
        "test.bold", version=1, features="x", classes=classes.categories[::-1], vectorised=True
    )
    def bold(frame):
        return softmax(np.outer(frame.x, [0, 2.5, 0, -2.5]) - [9, 0, 0, 0], axis=1)

    fed = federation(frame, GAUSSIAN, schema)
    calibrator = calibrate(fed, score=bold, epsilon=2)
    assert calibrator.classes == classes.categories
    assert calibrator.cost.epsilon == 2
    assert np.abs(calibrator.predict_proba(frame) - np.pad(truth, ((0, 0), (0, 1)))).mean() < 0.015
    assert calibrate(fed, score="x", positive="high").classes == ("not high", "high")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "frame",
    [rows(30), rows(0), rows(300, rate=0), rows(300).assign(score=1), rows(9).assign(score=np.nan)],
)
@pytest.mark.parametrize(("budget", "epsilon"), [(PURE, 0.01), (EXACT, math.inf)])
def test_hopeless_rows_still_give_probabilities(frame, method, budget, epsilon):
    calibrator = calibrate(federation(frame, budget), method=method, epsilon=epsilon)
    found = calibrator.predict_proba(pd.DataFrame({"score": [0, 0.5, 1]}))
    assert ((found > 0) & (found < 1)).all()
    assert method in repr(calibrator)


@pytest.fixture
def saved(tmp_path):
    calibrator = calibrate(federation(SKEWED[:3000], GAUSSIAN))
    calibrator.save(tmp_path / "calibrator.json")
    return calibrator, tmp_path / "calibrator.json"


def test_saving_and_loading_changes_nothing(saved):
    calibrator, path = saved
    loaded = evaluation.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(SKEWED), calibrator.predict_proba(SKEWED))
    assert (repr(loaded), loaded.cost) == (repr(calibrator), calibrator.cost)
    with pytest.raises(fedsec.DataError, match="score"):
        loaded.predict_proba(SKEWED[["y"]])
    with pytest.raises(fedsec.DataError, match="Row 1 has no score"):
        loaded.predict(pd.DataFrame({"score": [0.5, np.nan]}))


@pytest.mark.parametrize(
    "damage", [{"values": [2.0]}, {"knots": [0.5, 0.1], "values": [0.5, 0.5]}, {"position": 3}]
)
def test_a_damaged_file_is_refused(saved, damage):
    _, path = saved
    document = json.loads(path.read_text())
    document["content"]["model"]["maps"][0].update(damage)
    path.write_text(json.dumps(document))
    with pytest.raises(fedsec.FormatError, match=path.name):
        evaluation.load(path)


def test_a_calibrator_refuses_a_schema_without_its_score(saved):
    fed = federation(SKEWED[:10], PURE, SCHEMA.select(["y"]))
    with pytest.raises(fedsec.SchemaError, match="'score'"):
        evaluation.evaluate(fed, score=saved[0], label="y", epsilon=1)


def test_the_plot_shows_the_buckets_and_the_map(saved):
    ax = saved[0].plot()
    plt.close(ax.figure)
    points, line = ax.lines[:2]
    np.testing.assert_array_equal(points.get_ydata(), saved[0].to_frame()["rate"])
    expected = saved[0].predict_proba(pd.DataFrame({"score": line.get_xdata()}))[:, 1]
    np.testing.assert_array_equal(line.get_ydata(), expected)
