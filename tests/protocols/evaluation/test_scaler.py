import math
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

import fedsec
from fedsec.protocols import evaluation
from tests.protocols.evaluation.support import EXACT, GAUSSIAN, PURE, federation

SCHEMA = fedsec.Schema(
    {
        "age": fedsec.Numeric(0, 100),
        "income": fedsec.Numeric(0, 300, nullable=True),
        "y": fedsec.Categorical([0, 1]),
    }
)
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"age": _rng.uniform(20, 80, 10_000), "income": _rng.gamma(3, 10, 10_000)})
FRAME["y"] = (FRAME.age + _rng.normal(0, 10, 10_000) > 50).astype(int)
NUMBERS = FRAME[["age", "income"]]


@pytest.fixture(scope="module")
def scaler():
    return evaluation.fit_scaler(federation(FRAME, GAUSSIAN, SCHEMA), epsilon=1)


@pytest.mark.parametrize(
    ("method", "peer"), [("standard", StandardScaler), ("robust", RobustScaler)]
)
@pytest.mark.parametrize(
    ("budget", "epsilon", "tolerance"),
    [(EXACT, math.inf, 1e-3), (GAUSSIAN, 1, 0.1), (PURE, 1, 0.1)],
)
def test_it_agrees_with_scikit_learn(method, peer, budget, epsilon, tolerance):
    fed = federation(FRAME, budget, SCHEMA)
    found = evaluation.fit_scaler(fed, method=method, epsilon=epsilon).transform(NUMBERS.to_numpy())
    assert np.abs(found - peer().fit_transform(NUMBERS)).mean() < tolerance


def test_a_pipeline_keeps_the_private_figures(scaler):
    pipeline = make_pipeline(scaler, LogisticRegression()).set_output(transform="pandas")
    assert cross_val_score(pipeline, NUMBERS, FRAME.y, cv=2).min() > 0.8
    pipeline.fit(NUMBERS[:50] + 1000, FRAME.y[:50])
    restored = pickle.loads(pickle.dumps(pipeline))
    pd.testing.assert_frame_equal(restored[:-1].transform(NUMBERS), scaler.transform(NUMBERS))
    columns = make_column_transformer((scaler, ["age", "income"]))
    np.testing.assert_array_equal(columns.fit_transform(FRAME), scaler.transform(NUMBERS))


def test_a_frame_keeps_its_other_columns_and_its_gaps(scaler, tmp_path):
    scaler.save(tmp_path / "scaler.json")
    frame = pd.DataFrame({"name": ["a", "b"], "income": [np.nan, 900], "age": [30.0, 40.0]}, [7, 3])
    scaled = evaluation.load(tmp_path / "scaler.json").transform(frame)
    assert scaled.age.abs().max() < 2
    pd.testing.assert_frame_equal(scaler.inverse_transform(scaled), frame)


@pytest.mark.parametrize("method", ["standard", "robust"])
@pytest.mark.parametrize(("budget", "epsilon"), [(PURE, 0.01), (EXACT, math.inf)])
def test_constant_and_missing_columns_stay_finite(method, budget, epsilon):
    fed = federation(FRAME[:30].assign(age=41.3, income=np.nan), budget, SCHEMA)
    scaler = evaluation.fit_scaler(fed, method=method, epsilon=epsilon)
    assert np.abs(scaler.transform(NUMBERS)).max(axis=None) < 1000


def test_mistakes_are_named(scaler):
    for rows, message in [
        (FRAME[["age"]], "no column 'income'"),
        (FRAME.assign(age="old"), "'age' must"),
        (np.zeros((2, 3)), "2 columns"),
    ]:
        with pytest.raises(fedsec.DataError, match=message):
            scaler.transform(rows)
    fed = federation(FRAME[:9], PURE, SCHEMA)
    for options, message in [({"columns": "y"}, "categorical"), ({"method": "z"}, "robust")]:
        with pytest.raises(fedsec.InvalidArgument, match=message):
            evaluation.fit_scaler(fed, epsilon=1, **options)
    assert fed.ledger.spent == 0


def test_the_plot_places_each_centre_within_its_bounds(scaler):
    ax = scaler.plot()
    plt.close(ax.figure)
    assert list(ax.lines[0].get_xdata()) == pytest.approx([0.5, 0.1], abs=0.01)


@pytest.mark.parametrize("tie", [-1, 3.7])
def test_a_tie_that_noise_finds_only_roughly_is_no_spread(tie):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"tied": np.where(rng.random(9000) < 0.85, tie, rng.uniform(5, 900, 9000))}
    )
    frame["narrow"] = rng.uniform(0, 0.1, 9000)
    schema = fedsec.Schema(dict.fromkeys(frame, fedsec.Numeric(-1, 1000)))
    fed = fedsec.simulate([frame[:4000], frame[4000:]], schema, budget=GAUSSIAN, seed=0)
    scales = evaluation.fit_scaler(fed, method="robust", epsilon=1).to_frame()["scale"]
    assert scales.tolist() == [1, pytest.approx(0.05, rel=0.2)]


def test_a_pipeline_gets_the_names_and_the_frames_that_it_asks_for():
    fed = fedsec.simulate([FRAME[:50], FRAME[50:]], SCHEMA, budget=GAUSSIAN, seed=0)
    pipeline = make_pipeline(evaluation.fit_scaler(fed, epsilon=1))
    assert list(pipeline.fit(FRAME).get_feature_names_out()) == list(pipeline.transform(FRAME))
    scaled = clone(pipeline.set_output(transform="pandas")).fit_transform(NUMBERS.to_numpy())
    pd.testing.assert_frame_equal(scaled, pipeline.transform(NUMBERS))
