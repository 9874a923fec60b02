import json
import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import fedsec
from fedsec.protocols import evaluation
from fedsec.protocols.evaluation.homogeneity import Sample, holm, p_value
from tests.protocols.evaluation.support import EXACT, GAUSSIAN, PURE, SCHEMA, federation, rows


@evaluation.outside_model("test.watched", version=1, features="score", vectorised=True)
def watched(frame):
    return frame.score**2


@pytest.fixture(scope="module")
def reference():
    fed = federation(rows(10_000), GAUSSIAN)
    return evaluation.drift_reference(fed, ["score", "site"], score=watched, epsilon=1)


@pytest.mark.parametrize("heavy", [False, True])
@pytest.mark.parametrize(
    ("sizes", "noises"),
    [
        ((2000, 2000), (0, 0)),
        ((2000, 2000), (60, 60)),
        ((1000, 50_000), (40, 2)),
        ((9000, 150), (2, 4)),
    ],
    ids=["sampling", "noise", "noisy-reference", "few-new-rows"],
)
def test_the_false_alarm_rate_allows_for_both_samples(sizes, noises, heavy):
    rng, shares = np.random.default_rng(1), [0.5, 0.3, 0.15, 0.045, 0.005, 0]

    def draw(size, noise):
        added = rng.laplace(0, noise / 2**0.5, 6) if heavy else rng.normal(0, noise, 6)
        return Sample(rng.multinomial(size, shares) + added, noise**2, heavy)

    found = [p_value(*map(draw, sizes, noises), most_draws=250, rng=rng) for _ in range(800)]
    assert 0.02 < np.mean(np.array(found) <= 0.05) < 0.07


def test_without_noise_it_is_pearsons_test():
    table = np.array([[300.0, 500, 200], [180, 230, 90]])
    samples = [Sample(counts, 0, False) for counts in table]
    found = [p_value(*samples, most_draws=250, rng=np.random.default_rng(n)) for n in range(40)]
    assert np.mean(found) == pytest.approx(stats.chi2_contingency(table).pvalue, abs=0.015)


def test_holms_adjustment():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])).tolist() == pytest.approx(
        [0.09, 0.04, 0.09, 0.9]
    )


@pytest.mark.parametrize("budget", [GAUSSIAN, PURE], ids=["gaussian", "polya"])
def test_false_alarms_from_end_to_end(budget):
    alarms = 0
    for seed in range(50):
        old, new = (
            federation(rows(1500, seed=n), budget, seed=n) for n in (2 * seed, 2 * seed + 1)
        )
        reference = evaluation.drift_reference(old, bins=4, epsilon=0.7)
        alarms += evaluation.check_drift(new, reference, false_alarm=0.2, epsilon=0.7).drifted
    assert 3 <= alarms <= 16


def test_a_shift_is_found_where_it_is(reference, tmp_path):
    reference.save(tmp_path / "reference.json")
    loaded = evaluation.load(tmp_path / "reference.json")
    assert repr(loaded) == repr(reference)
    fed = federation(rows(10_000, rate=0.7, seed=1), GAUSSIAN, seed=1)
    drift = evaluation.check_drift(fed, loaded, epsilon=1)
    assert drift.columns == ("score", "score for class 1")
    assert (drift.cost.rounds, drift.cost.epsilon) == (1, 1)
    ax = drift.plot()
    plt.close(ax.figure)
    assert [bar.get_width() > 0.05 for bar in ax.patches] == [True, True, False]


def test_missing_values_are_watched(reference):
    frame = rows(10_000, seed=1)
    frame.loc[:999, "score"] = np.nan
    drift = evaluation.check_drift(federation(frame, GAUSSIAN), reference, epsilon=1)
    assert drift.columns == ("score",)
    assert drift.to_frame().loc["score", "cell"] == "(missing)"


def test_the_reference_holds_the_rows_shares(reference):
    ax = reference.plot("site")
    plt.close(ax.figure)
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([0.5, 0.5, 0], abs=0.02)


def test_repeated_rows_of_one_person_are_not_independent_evidence():
    schema = fedsec.Schema(SCHEMA.columns, person=fedsec.Person("person", max_rows=20))

    def repeated(seed):
        frame = rows(200, seed=seed).rename_axis("person").reset_index()
        return federation(frame.loc[frame.index.repeat(20)], EXACT, schema)

    reference = evaluation.drift_reference(repeated(0), epsilon=math.inf)
    drift = evaluation.check_drift(repeated(1), reference, false_alarm=0.01, epsilon=math.inf)
    assert not drift.drifted


@pytest.mark.parametrize(("size", "budget", "epsilon"), [(30, PURE, 0.01), (0, EXACT, math.inf)])
def test_rows_lost_in_the_noise_raise_no_alarm(reference, size, budget, epsilon):
    fed = federation(rows(size, rate=1), budget)
    for old in (reference, evaluation.drift_reference(fed, score=watched, epsilon=epsilon)):
        drift = evaluation.check_drift(fed, old, epsilon=epsilon)
        assert not drift.drifted
        assert "Uninformative" in repr(drift)


def test_a_bad_check_is_refused_before_any_charge(reference):
    other = fedsec.Schema({**SCHEMA.columns, "site": fedsec.Categorical(["$b$", "a", "unused"])})
    for schema, options, message in [
        (other, {}, "'site' is declared otherwise"),
        (SCHEMA.select(["site"]), {}, "no column 'score'"),
        (SCHEMA, {"false_alarm": 0}, "false_alarm"),
        (SCHEMA, {"reference": "reference.json"}, "Reference.load"),
    ]:
        fed = federation(rows(9), PURE, schema)
        with pytest.raises(fedsec.InvalidArgument, match=message):
            evaluation.check_drift(fed, **{"reference": reference, "epsilon": 1} | options)
        assert fed.ledger.spent == 0


def test_a_damaged_reference_is_refused(reference, tmp_path):
    reference.save(path := tmp_path / "reference.json")
    document = json.loads(path.read_text())
    document["content"]["counts"][0].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(fedsec.FormatError, match="unlike its cells"):
        evaluation.load(path)
