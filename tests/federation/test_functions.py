import math
import sys

import numpy as np
import pandas as pd
import pytest

import fedsec
from fedsec.federation import Kind
from fedsec.federation.registry import EncodedQuery, decode_query, encode_query
from tests.federation.fixtures import exact, federation, frames, lengths


@fedsec.row_query("test.weighted", version=1)
def weighted(row, *, weights):
    return np.asarray(weights) * [row["age"], row["grade"] == "a"]


@fedsec.row_query("test.troubled", version=1)
def troubled(row, *, trouble):
    if row["age"] > 30:
        return [1, 1]
    return {"nan": [math.nan, 1], "inf": [math.inf, 1], "short": [1], "none": None}[trouble]


@fedsec.row_query("test.vectorised", version=1, vectorised=True)
def vectorised(frame, *, poison):
    if (frame["age"] == poison).any():
        raise KeyError(poison)
    return frame[["age"]]


@fedsec.table_query("test.median", version=1)
def median(frame):
    return [sorted(frame["age"])[len(frame) // 2]]


def test_rows_are_clipped_one_by_one_then_added():
    rows = pd.concat(frames())
    vectors = np.c_[rows.age * 0.02, (rows.grade == "a") * -1.0]
    expected = vectors / np.maximum(1, np.linalg.norm(vectors, axis=1, keepdims=True))
    for weights in ([0.02, -1], np.array([0.02, -1])):
        query = weighted(weights=weights).clipped(norm=1, length=2)
        assert exact(federation(), query) == pytest.approx(expected.sum(axis=0), abs=1e-4)


@pytest.mark.parametrize("trouble", ["nan", "inf", "short", "none", "raises"])
def test_a_troubled_row_adds_zeros_and_changes_no_length(trouble):
    query = troubled(trouble=trouble).clipped(norm=2, length=2)
    tables = frames()
    untroubled = [table.assign(age=99) for table in tables]
    views = []
    for case in (tables, untroubled, [table[:0] for table in tables]):
        fed = federation(case, record_view=True)
        assert exact(fed, query) == [sum((table.age > 30).sum() for table in case)] * 2
        views.append([(len(m.sent), len(m.received)) for m in fed.transcript.view])
    assert views[0] == views[1] == views[2]


def test_in_a_vectorised_function_only_the_row_that_raises_is_lost():
    ages = pd.concat(frames()).age
    query = vectorised(poison=ages.iloc[7]).clipped(norm=128, length=1)
    assert exact(federation(), query) == [ages[ages != ages.iloc[7]].sum()]


@fedsec.row_query("test.divided", version=1, vectorised=True)
def divided(frame, *, by):
    return frame["age"].to_numpy() / by


@pytest.mark.parametrize("rows", [2, 3, 25])
def test_an_argument_that_lines_up_with_the_rows_counts_for_nothing(rows):
    query = divided(by=np.ones(rows)).clipped(norm=128, length=1)
    for held in (rows - 1, rows, 2 * rows):
        with pytest.warns(fedsec.FedsecWarning, match="failed on every row"):
            assert exact(federation(frames(rows=held)), query) == [0]
    honest = divided(by=np.float16([1])).clipped(norm=128, length=1)
    assert exact(federation(frames(rows=rows)), honest) == [pd.concat(frames(rows=rows)).age.sum()]


def test_a_transposed_result_is_reported_and_counts_for_nothing():
    @fedsec.row_query("test.transposed", version=1, vectorised=True)
    def transposed(frame):
        return [frame["age"], frame["grade"] == "a"]

    with pytest.warns(fedsec.FedsecWarning, match="rows × 2 numbers"):
        assert exact(federation(frames(rows=8)), transposed().clipped(norm=128, length=2)) == [0, 0]


@pytest.mark.parametrize("decorator", ["row", "vectorised", "table"])
def test_a_function_that_exits_adds_zeros(decorator):
    def exits(data):
        if np.any(data["age"] == 99):
            sys.exit(f"bad rows: {data}")
        return np.ones(np.size(data["age"]))

    name = f"test.exits-{decorator}"
    if decorator == "table":
        install = fedsec.table_query(name, version=1)
    else:
        install = fedsec.row_query(name, version=1, vectorised=decorator == "vectorised")
    tables = [t.assign(age=age) for t, age in zip(frames(rows=1), (1, 99, 2, 3), strict=True)]
    assert exact(federation(tables), install(exits)().clipped(norm=1, length=1)) == [3]


def test_a_table_that_raises_adds_zeros():
    tables = frames(rows=51)
    tables[0] = tables[0][:0]
    expected = sum(table.age.median() for table in tables[1:])
    assert exact(federation(tables), median().clipped(norm=128, length=1)) == [expected]


def test_one_row_cannot_reach_the_next_through_an_argument():
    @fedsec.row_query("test.stateful", version=1)
    def stateful(row, *, seen):
        seen.append(row["age"])
        return [len(seen)]

    assert exact(federation(), stateful(seen=[]).clipped(norm=64, length=1)) == [200]


def test_a_function_that_always_fails_is_reported_from_public_values():
    @fedsec.row_query("test.typo", version=1)
    def typo(row):
        return [row["aeg"]]

    with pytest.warns(fedsec.FedsecWarning, match="KeyError.*aeg"):
        assert exact(federation(), typo().clipped(norm=1, length=1)) == [0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"weights": [math.nan, 1]}, "finite"),
        ({"weights": np.array([math.inf, 1])}, "finite"),
        ({"weights": len}, "plain data"),
        ({"wieghts": [1, 1]}, "weights"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(fedsec.InvalidArgument, match=cause):
        weighted(**arguments).clipped(norm=1, length=2)


def test_an_unclipped_or_oversized_query_is_refused_before_any_charge():
    fed = federation()
    with pytest.raises(fedsec.InvalidArgument, match="clipped"):
        fed.sum(weighted(weights=[1, 1]), epsilon=1)
    with pytest.warns(fedsec.FedsecWarning), pytest.raises(fedsec.LimitExceeded, match="entries"):
        fed.sum(weighted(weights=[1, 1]).clipped(norm=1, length=10**12), epsilon=1)
    assert lengths(fed) == [0] * 4


def test_a_kind_from_the_wire_is_never_imported_nor_taken_for_another():
    body = encode_query(weighted(weights=[1, 1]).clipped(norm=1, length=2)).body
    with pytest.raises(fedsec.InvalidArgument, match="not installed"):
        decode_query(EncodedQuery("os.system", 1, body))
    with pytest.raises(fedsec.InvalidArgument, match="another kind"):
        decode_query(EncodedQuery("test.troubled", 1, body))
    assert decode_query(EncodedQuery("test.weighted", 1, body)).kind == Kind("test.weighted", 1)


def test_a_built_in_kind_cannot_be_replaced():
    with pytest.raises(fedsec.InvalidArgument, match="built in"):
        fedsec.row_query("analytics.marginals", version=1)(lambda row: [0])
