"""Scores as real models give them: tied, rare, tiny or bunched."""

import math

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import fedsec
from fedsec.protocols import evaluation
from tests.protocols.evaluation.support import EXACT, GAUSSIAN, PURE, covers, federation, rows

RESHAPED = {
    "verdicts": lambda x: (x > 0) * 1.0,
    "three values": lambda x: np.select([x < -1, x < 1], [0.11, 0.12], 0.7),
    "quarters": lambda x: np.round(expit(x) * 4) / 4,
    "mostly zero": lambda x: np.maximum(x - 1, 0) / 8,
    "millionths": lambda x: expit(x - 14),
    "naive Bayes": lambda x: expit(20 * x - 60),
}
BUDGETS = [(EXACT, math.inf), (GAUSSIAN, 1), (PURE, 1)]


def reshaped(shape):
    frame = rows(20_000)
    return frame.assign(score=RESHAPED[shape](logit(frame.score)))


@pytest.mark.parametrize("shape", RESHAPED)
@pytest.mark.parametrize(("budget", "epsilon"), BUDGETS)
def test_the_auc_is_close_and_its_interval_narrow(shape, budget, epsilon):
    frame = reshaped(shape)
    fed = federation(frame, budget)
    result = evaluation.evaluate(fed, score="score", label="y", epsilon=epsilon)
    low, high = result.auc.interval()
    assert result.auc.value == pytest.approx(roc_auc_score(frame.y, frame.score), abs=0.004)
    assert high - low < 0.015


@pytest.mark.parametrize("shape", RESHAPED)
def test_any_threshold_is_covered(shape):
    frame = reshaped(shape)
    result = evaluation.evaluate(federation(frame), score="score", label="y", epsilon=math.inf)
    for threshold in (0, 1e-40, 1e-6, 0.11, 0.115, 0.25, 0.9, 1):
        truth = (frame.score[frame.y == 1] >= threshold).mean()
        assert covers(result.recall(threshold), truth)


@pytest.mark.parametrize("shape", RESHAPED)
@pytest.mark.parametrize(("budget", "epsilon"), BUDGETS)
def test_isotonic_probabilities_match_the_rates(shape, budget, epsilon):
    frame = reshaped(shape)
    fed = federation(frame, budget)
    calibrator = evaluation.calibrate(fed, score="score", label="y", epsilon=epsilon)
    gaps = calibrator.predict_proba(frame)[:, 1] - frame.y
    thirds = frame.score.rank(method="min") * 3 // (len(frame) + 1)
    assert abs(gaps.mean()) < 0.004
    assert (gaps.groupby(thirds).sum().abs() < 0.006 * len(frame)).all()


def test_a_rare_class_keeps_its_rate():
    frame = rows(20_000, rate=0.01)
    frame["score"] = expit(logit(frame.score) + logit(0.01))
    calibrator = evaluation.calibrate(federation(frame), score="score", label="y", epsilon=math.inf)
    assert calibrator.predict_proba(frame)[:, 1].mean() == pytest.approx(frame.y.mean(), rel=0.04)


@pytest.mark.parametrize("buckets", [2, 3, 5, 1024])
@pytest.mark.parametrize("integer", [False, True])
def test_ties_never_add_buckets(buckets, integer):
    frame = reshaped("quarters")[:2000].eval("score = 4000 * score")
    score = fedsec.Numeric(0, 5000, integer=integer)
    fed = federation(frame, schema=fedsec.Schema({"score": score, "y": fedsec.Categorical([0, 1])}))
    options = {"score": "score", "label": "y", "buckets": buckets, "epsilon": math.inf}
    assert len(evaluation.evaluate(fed, **options).histogram) <= buckets
    assert np.isfinite(evaluation.calibrate(fed, **options).predict_proba(frame)).all()


@pytest.mark.parametrize("seed", range(4))
def test_an_exact_interval_allows_for_rounding(seed):
    frame = rows(shape="tied", seed=seed)
    result = evaluation.evaluate(federation(frame), score="score", label="y", epsilon=math.inf)
    low, high = result.auc.interval()
    assert low < roc_auc_score(frame.y, frame.score) < high < low + 1e-9
