import numpy as np
import pytest

from fedsec.errors import InvalidArgument, LimitExceeded, RoundAborted
from fedsec.limits import MAX_PARTIES, MAX_VECTOR_LENGTH
from fedsec.secagg import Threat, secure_sum, steps

THREATS = [
    Threat(),
    Threat(server="curious"),
    Threat(dropouts=2),
    Threat(dropouts=2, server="curious"),
]
EVERY_STEP = [(threat, step) for threat in THREATS for step in steps(threat)]


def vectors(size, *shape):
    return np.random.default_rng(size).integers(-1000, 1001, (size, *shape))


@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3), (40_001,)])
@pytest.mark.parametrize("bound", [1000, 2**40])
def test_the_total_is_plain_addition(threat, shape, bound):
    inputs = vectors(6, *shape)
    total = secure_sum(inputs, bound=bound, threat=threat)
    assert total.dtype == np.int64
    assert np.array_equal(total, inputs.sum(axis=0))


@pytest.mark.parametrize(("threat", "step"), EVERY_STEP)
def test_the_allowed_dropouts_are_survived_at_each_step(threat, step):
    inputs, lost = vectors(7, 3), [0, 4][: threat.dropouts]
    total = secure_sum(inputs, bound=1000, threat=threat, drop=dict.fromkeys(lost, step))
    counted = inputs if step in ("confirm", "unmask") else np.delete(inputs, lost, axis=0)
    assert np.array_equal(total, counted.sum(axis=0))


@pytest.mark.parametrize(("threat", "step"), EVERY_STEP)
def test_one_dropout_too_many_aborts_at_that_step(threat, step):
    named = dict(zip("abcdefg", vectors(7, 3), strict=True))
    drop = dict.fromkeys("ab"[: threat.dropouts], steps(threat)[0]) | {"f": step}
    with pytest.raises(RoundAborted, match=f"step '{step}'.*allow more dropouts") as caught:
        secure_sum(named, bound=1000, threat=threat, drop=drop)
    assert caught.value.parties == tuple(drop)


def test_a_sparse_graph_recovers_from_dropouts_at_mixed_steps():
    inputs, threat = vectors(40, 3), Threat(colluders=4, dropouts=5, server="curious")
    drop = {3: "advertise", 9: "share", 10: "mask", 11: "mask", 30: "unmask"}
    total = secure_sum(inputs, bound=1000, threat=threat, drop=drop)
    assert np.array_equal(total, np.delete(inputs, [3, 9, 10, 11], axis=0).sum(axis=0))


def test_a_sparse_graph_sums_without_dropouts():
    inputs = vectors(41, 3)
    assert np.array_equal(secure_sum(inputs, bound=1000), inputs.sum(axis=0))


def test_the_smallest_cohorts_work():
    assert secure_sum([[-3]], bound=3, threat=Threat(colluders=0)).tolist() == [-3]
    threat = Threat(colluders=0, dropouts=1, server="curious")
    assert secure_sum([[1], [2]], bound=3, threat=threat, drop={0: "mask"}).tolist() == [2]


@pytest.mark.parametrize("bound", [2**30 - 1, 2**30, 2**31, 2**62 - 1])
def test_totals_at_the_edge_of_a_ring_do_not_wrap(bound):
    assert secure_sum([[bound, -bound]] * 2, bound=bound).tolist() == [2 * bound, -2 * bound]


def test_narrow_types_and_booleans_are_widened():
    inputs = [np.array([-128, 127], np.int8), np.array([255, 255], np.uint8), [True, False]]
    assert secure_sum(inputs, bound=np.int64(255)).tolist() == [128, 382]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "nothing to sum"),
        (7, {}, "not a list"),
        ([[1], [1.0]], {}, "party 1 .*not integers"),
        ([[1], [float("nan")]], {}, "not integers"),
        ([[1], ["1"]], {}, "not integers"),
        ([[1], [None]], {}, "not integers"),
        ([[1], np.ma.array([1], mask=[True])], {}, "not integers"),
        ([[1], [1, 2]], {}, "same shape"),
        ([[[1], [1, 2]], [1]], {}, "ragged"),
        ({"a": [1], "b": [-11]}, {}, "party 'b' .*past bound=10"),
        ([[1], [2**70]], {}, "past bound"),
        ([[1], [-(2**63)]], {}, "past bound"),
        ([[1], [1]], {"bound": 1.5}, "Give an integer"),
        ([[1], [1]], {"bound": -1}, "0 or more"),
        ([[1], [1]], {"bound": 2**62}, "fits no ring"),
        ([[1], [1]], {"bound": np.int64(2**62)}, "fits no ring"),
        ([[1]], {}, "needs 0 colluders"),
        ([[1], [1]], {"drop": {2: "mask"}}, "no party"),
        ([[1], [1]], {"drop": {1: "share"}}, "Choose from"),
    ],
)
def test_bad_input_is_refused_with_its_cause(inputs, options, message):
    with pytest.raises(InvalidArgument, match=message):
        secure_sum(inputs, **{"bound": 10} | options)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(LimitExceeded, match="entries"):
        secure_sum([np.broadcast_to(0, MAX_VECTOR_LENGTH + 1)] * 2, bound=1)
    with pytest.raises(LimitExceeded, match="parties"):
        secure_sum([[0]] * (MAX_PARTIES + 1), bound=1)
