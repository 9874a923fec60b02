import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fedsec
from fedsec.protocols import evaluation
from fedsec.protocols.evaluation.bucketing import METHODS
from tests.protocols.evaluation.support import (
    EXACT,
    GAUSSIAN,
    LOCAL,
    PURE,
    SCHEMA,
    calibration_error,
    covers,
    federation,
    rows,
)

PEERS = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "accuracy": metrics.accuracy_score,
    "f1": metrics.f1_score,
    "specificity": lambda y, called: metrics.recall_score(y, called, pos_label=0),
}
MODELS = {
    "gaussian": (GAUSSIAN, {"epsilon": 1}),
    "polya": (PURE, {"epsilon": 0.5}),
    "local": (LOCAL, {"epsilon": 4, "local": True}),
}


def evaluate(fed, **options):
    return evaluation.evaluate(fed, **{"score": "score", "label": "y"} | options)


def exactly(frame, schema=SCHEMA, **options):
    return evaluate(federation(frame, EXACT, schema), epsilon=math.inf, **options)


@pytest.mark.parametrize("method", METHODS)
def test_masks_alone_agree_with_scikit_learn(method):
    frame = rows(20_000)
    result = evaluate(federation(frame, masking=True), method=method, epsilon=math.inf)
    assert result.auc.value == pytest.approx(metrics.roc_auc_score(frame.y, frame.score), abs=1e-4)
    assert result.calibration_error.value == pytest.approx(calibration_error(frame), abs=1e-6)
    for name, peer in PEERS.items():
        assert getattr(result, name)().value == pytest.approx(peer(frame.y, frame.score >= 0.5))
        between, truth = getattr(result, name)(0.7321), peer(frame.y, frame.score >= 0.7321)
        assert covers(between, truth)
        assert between.value == pytest.approx(truth, abs=2e-3)


def test_the_curves_pass_through_the_true_points():
    frame = rows()
    result = exactly(frame, buckets=12)
    for threshold, false, true in result.roc.to_numpy():
        called = frame.score >= threshold
        assert (false, true) == pytest.approx(called.groupby(frame.y).mean().tolist())
    assert len(result.precision_recall) == len(result.histogram)
    for threshold, recall, precision in result.precision_recall.to_numpy():
        called = frame.score >= threshold
        assert (recall, precision) == pytest.approx(
            (called[frame.y == 1].mean(), frame.y[called].mean())
        )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", MODELS)
def test_intervals_cover_the_truth(model, method):
    budget, options = MODELS[model]
    frame = rows(3000)
    fed, called = federation(frame, budget), frame.score >= 0.5
    truth, precision = metrics.roc_auc_score(frame.y, frame.score), frame.y[called].mean()
    error = calibration_error(frame)
    results = [evaluate(fed, method=method, **options) for _ in range(24)]
    assert sum(covers(result.auc, truth) for result in results) >= 20
    assert sum(covers(result.precision(), precision) for result in results) >= 20
    assert sum(covers(result.calibration_error, error) for result in results) >= 20
    # The stated noise is neither too small, nor so large that covering is trivial.
    errors = [(result.auc.value - truth) / result.auc.stderr for result in results]
    assert 0.4 < np.sqrt(np.mean(np.square(errors))) < 1.5


@pytest.mark.parametrize(
    ("frame", "tolerance"),
    [
        (rows(20_000, "bunched"), 3e-3),
        (rows(20_000, "saturated"), 3e-3),
        (rows(20_000, "tied"), 3e-3),
        (rows(20_000, rate=0.05), 1e-2),
        (rows(20_000, gap=4), 2e-3),
    ],
    ids=["bunched", "saturated", "tied", "rare", "sharp"],
)
def test_the_default_is_accurate_on_awkward_scores(frame, tolerance):
    fed, truth = federation(frame, GAUSSIAN), metrics.roc_auc_score(frame.y, frame.score)
    found = [evaluate(fed, epsilon=1).auc for _ in range(10)]
    assert np.mean([abs(auc.value - truth) for auc in found]) < tolerance
    assert sum(covers(auc, truth) for auc in found) >= 8


def test_scores_that_equal_widths_cannot_tell_apart_widen_the_interval():
    frame = rows(shape="bunched")
    auc = exactly(frame, method="equal-width").auc
    assert auc.value == 0.5
    assert auc.interval() == pytest.approx((0, 1))


def test_the_bounds_hold_for_an_order_hidden_inside_buckets():
    frame = rows()
    frame["score"] = np.floor(frame.score * 8) / 8 + 0.01 + 0.01 * frame.y
    truth, result = (
        metrics.roc_auc_score(frame.y, frame.score),
        exactly(frame, method="equal-width", buckets=8),
    )
    assert result.auc_bounds()[1] == pytest.approx(truth)
    assert result.auc_bounds()[0] < result.auc.value < truth


def test_a_score_of_few_whole_values_is_exact_in_one_round():
    schema = fedsec.Schema({"score": fedsec.Numeric(1, 5, integer=True), "y": SCHEMA["y"]})
    frame = rows(shape="tied").assign(score=lambda frame: 1 + 4 * frame.score)
    result = exactly(frame, schema)
    assert result.auc.interval() == pytest.approx([metrics.roc_auc_score(frame.y, frame.score)] * 2)
    assert result.recall(3.5).value == pytest.approx((frame.score[frame.y == 1] >= 4).mean())
    assert result.cost.rounds == 1
    with pytest.raises(fedsec.InvalidArgument, match="probabilities"):
        _ = result.calibration_error


def test_groups_match_their_own_rows():
    frame = rows()
    result = exactly(frame, by="site")
    for site, part in frame.groupby("site"):
        truth = metrics.roc_auc_score(part.y, part.score)
        assert result.auc.value[site] == result[site].auc.value == pytest.approx(truth, abs=5e-4)
        assert result.calibration_error.value[site] == pytest.approx(calibration_error(part), 1e-4)
        assert len(result.roc.loc[site]) == len(result[site].roc)
    assert result.auc.informative.tolist() == [True, True, False]
    assert result.overall.auc.value == pytest.approx(exactly(frame).auc.value, abs=1e-4)
    with pytest.raises(fedsec.InvalidArgument, match="no group 'c'"):
        result["c"]


def test_groups_may_cross_columns_and_leave_rows_out():
    frame = rows()
    result = exactly(frame, by={"site": None, "score": [0.2, 0.5, 0.9]})
    part = frame[(frame.site == "a") & frame.score.between(0.5, 0.9)]
    assert result["a", 0.7].histogram.positives.sum() == part.y.sum()


def test_rows_without_a_score_or_a_label_are_left_out():
    frame = rows().astype({"y": object})
    frame.loc[:300, "score"], frame.loc[200:500, "y"] = np.nan, None
    counted = exactly(frame).histogram[["negatives", "positives"]].sum()
    assert counted.tolist() == frame.dropna().y.value_counts().sort_index().tolist()


def test_one_class_stands_against_the_rest():
    frame = rows()
    truth = metrics.roc_auc_score(frame.site == "a", frame.score)
    assert exactly(frame, label="site", positive="a").auc.value == pytest.approx(truth, abs=5e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("frame", "budget", "options"),
    [
        (rows(500, rate=0), EXACT, {"epsilon": math.inf}),
        (rows(500, rate=0), GAUSSIAN, {"epsilon": 1}),
        (rows(500, rate=1), LOCAL, {"epsilon": 1, "local": True}),
        (rows(30), PURE, {"epsilon": 0.01}),
        (rows(0), EXACT, {"epsilon": math.inf}),
        (rows(0), LOCAL, {"epsilon": 1, "local": True}),
    ],
)
def test_without_both_classes_the_auc_is_uninformative(frame, budget, options, method):
    result = evaluate(federation(frame, budget), method=method, **options)
    assert (result.auc.informative, result.auc.value, result.auc.interval()) == (False, 0.5, (0, 1))
    assert "Uninformative" in repr(result)
    assert np.isfinite(result.roc.iloc[:, 1:]).all(axis=None)


def test_all_positives_at_one_party():
    frame = rows()
    fed = fedsec.simulate([part for _, part in frame.groupby("y")], SCHEMA, budget=PURE, seed=1)
    assert covers(evaluate(fed, epsilon=1).auc, metrics.roc_auc_score(frame.y, frame.score))


@pytest.mark.parametrize("method", METHODS)
def test_a_column_with_one_possible_value_is_all_ties(method):
    schema = fedsec.Schema({"score": fedsec.Numeric(3, 3), "y": SCHEMA["y"]})
    result = exactly(rows(100).assign(score=3), schema, method=method)
    assert result.auc.interval() == pytest.approx((0.5, 0.5), abs=1e-9)


def test_thresholds_beyond_the_scores():
    result = exactly(rows())
    assert (result.recall(-1).value, result.recall(2).value) == (1, 0)
    assert math.isnan(result.precision(2).value)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "budget",
    [fedsec.Budget(2, 1e-6), fedsec.Budget(2, 1e-6, order=16), fedsec.Budget(2)],
    ids=["zcdp", "order", "pure"],
)
def test_a_call_spends_exactly_its_price(budget, method):
    fed = federation(rows(shape="bunched"), budget)
    assert evaluate(fed, method=method, epsilon=2).cost.spent == budget.capacity
    assert fed.ledger.spent == budget.capacity


def test_local_rounds_are_charged_in_full():
    fed = federation(rows(), fedsec.Budget(5, neighbours="replace"))
    result = evaluate(fed, local=True, epsilon=5)
    assert (result.cost.rounds, fed.ledger.epsilon) == (2, 5)


@pytest.mark.parametrize(
    ("budget", "options", "message"),
    [
        (PURE, {"score": "scroe"}, "'score'"),
        (PURE, {"score": "site"}, "categorical"),
        (PURE, {"score": lambda row: 1}, "outside_model"),
        (PURE, {"label": "score"}, "Categorical"),
        (PURE, {"label": "site"}, "positive="),
        (PURE, {"positive": 2}, "not a category"),
        (PURE, {"method": "best"}, "two-round"),
        (PURE, {"buckets": 1}, "at least 2"),
        (PURE, {"buckets": 10**9}, "limit"),
        (PURE, {"by": {"score": 1000}}, "limit"),
        (PURE, {"thresholds": [math.nan]}, "finite"),
        (PURE, {"local": True}, "replace"),
        (fedsec.Budget(9, 1e-6, neighbours="replace"), {"local": True}, "a delta of 0"),
        (
            fedsec.Budget(math.inf, neighbours="replace"),
            {"local": True, "epsilon": math.inf},
            "finite epsilon",
        ),
    ],
)
def test_a_bad_call_is_refused_before_any_charge(budget, options, message):
    fed = federation(rows(20), budget)
    with pytest.raises(fedsec.InvalidArgument, match=message):
        evaluate(fed, **{"epsilon": 1} | options)
    assert fed.ledger.spent == 0


def test_protecting_people_adds_noise_and_rules_out_local_reports():
    frame = rows().assign(person=lambda frame: frame.index // 6)
    people = fedsec.Schema(SCHEMA.columns, person=fedsec.Person("person", max_rows=3))
    plain, capped = (
        evaluate(federation(frame, LOCAL, schema), method="equal-width", epsilon=1).recall().stderr
        for schema in (SCHEMA, people)
    )
    assert capped == pytest.approx(3 * plain, rel=0.1)
    with pytest.raises(fedsec.InvalidArgument, match="protects a person"):
        evaluate(federation(frame, LOCAL, people), local=True, epsilon=1)


@pytest.mark.parametrize("kind", ["roc", "precision-recall", "reliability"])
def test_each_group_is_drawn_under_its_own_name(kind):
    ax = evaluate(federation(rows(), PURE), by="site", epsilon=1).plot(kind)
    names = pd.Series([text.get_text() for text in ax.get_legend().get_texts()])
    plt.close(ax.figure)
    assert names.str.split(":").str[0].tolist() == ["a", r"\$b\$", "unused"]
