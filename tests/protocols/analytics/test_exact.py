"""Without noise, every statistic is what pandas or numpy gives on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedsec
from fedsec import Numeric
from fedsec.protocols import analytics
from tests.protocols.analytics.support import INF, federation, people

FRAME = people()
NUMERIC = ["visits", "income", "change", "debt", "children"]
MOMENTS = [(analytics.sum, "sum"), (analytics.mean, "mean"), (analytics.variance, "var")]


@pytest.fixture(scope="module")
def fed():
    return federation(FRAME, masking=True)


def one_column(values, column):
    return federation(pd.DataFrame({"x": values}), fedsec.Schema({"x": column}))


def by_label(series):
    return {str(label): value for label, value in series.items()}


@pytest.mark.parametrize("column", NUMERIC)
@pytest.mark.parametrize(("statistic", "method"), MOMENTS)
def test_moments(fed, statistic, method, column):
    result = statistic(fed, column, epsilon=INF)
    assert result.value == pytest.approx(FRAME[column].agg(method), rel=1e-11)
    assert result.stderr == 0
    # A variance's interval allows for rounding, which grows with the square of the bounds.
    rounding = 1e-6 if method == "var" else 1e-9
    assert result.interval() == pytest.approx((result.value, result.value), rel=rounding)


@pytest.mark.parametrize("by", ["region", ["region", "insured"]])
@pytest.mark.parametrize(("statistic", "method"), MOMENTS)
def test_moments_by_group(fed, statistic, method, by):
    result = statistic(fed, "income", by=by, epsilon=INF)
    expected = FRAME.groupby(by, dropna=False)["income"].agg(method)
    assert by_label(result.value) == pytest.approx(by_label(expected), rel=1e-11)
    assert result.value.index.names == expected.index.names
    assert result.cost.rounds == 1


def test_counts_by_whole_values_and_by_bins(fed):
    assert analytics.count(fed, epsilon=INF).value == len(FRAME)
    children = analytics.count(fed, by="children", epsilon=INF).value
    assert children.tolist() == FRAME.groupby("children", dropna=False).size().tolist()
    means = analytics.mean(fed, "debt", by={"change": [-1, 0, 2]}, epsilon=INF).value
    bins = pd.cut(FRAME["change"], [-1, 0, 2], right=False)
    assert means.tolist() == pytest.approx(
        FRAME["debt"].groupby(bins, observed=False).mean().tolist()
    )


def test_a_view(fed):
    view = fed.where(visits=(2, 9), insured=True)
    rows = FRAME[FRAME["visits"].between(2, 9) & FRAME["insured"]]
    assert analytics.mean(view, "debt", epsilon=INF).value == pytest.approx(rows["debt"].mean())


@pytest.mark.parametrize("bound", [2**31, 10**12 + 7, 2**53])
def test_integer_sums_are_exact_past_32_bits(bound):
    values = np.random.default_rng(1).integers(-(2**31), 2**29, 5000)
    fed = one_column(values, Numeric(-bound, bound, integer=True))
    assert analytics.sum(fed, "x", epsilon=INF).value == int(values.sum()) < -(2**40)


def test_a_table_larger_than_one_slice():
    values = np.random.default_rng(2).random(1_200_000)
    found = analytics.variance(one_column(values, Numeric(0, 1)), "x", epsilon=INF)
    assert found.value == pytest.approx(values.var(ddof=1), rel=1e-11)


@pytest.mark.parametrize("columns", [NUMERIC, ["visits", "change", "debt"], ["change", "debt"]])
def test_correlation_matrices(fed, columns):
    found = analytics.correlation(fed, columns, epsilon=INF).value
    pd.testing.assert_frame_equal(found, FRAME[columns].corr(), check_names=False, atol=1e-9)


@pytest.mark.parametrize("columns", [["visits", "change", "debt"], ["income", "change", "debt"]])
def test_correlations_by_group(fed, columns):
    found = analytics.correlation(fed, columns, by="insured", epsilon=INF).value
    expected = FRAME.groupby("insured")[columns].corr()
    np.testing.assert_allclose(found, expected, atol=1e-9)
    pair = analytics.correlation(fed, *columns[:2], by="insured", epsilon=INF).value
    assert pair[True] == pytest.approx(expected.loc[(True, columns[0]), columns[1]])


@pytest.mark.parametrize("bins", [1, 7, [-1, 0, 0.5, 3], [-100, 12], np.arange(-5, 13)])
def test_histograms_are_numpys(fed, bins):
    found = analytics.histogram(fed, "change", bins=bins, epsilon=INF)
    counts, edges = np.histogram(FRAME["change"], bins, range=(-5, 12))
    assert found.counts.tolist() == counts.tolist()
    np.testing.assert_allclose(found.edges, edges)


def test_the_last_bin_holds_its_right_edge(fed):
    found = analytics.histogram(fed, "visits", bins=[1, 2, 4], epsilon=INF).counts
    assert found.tolist() == np.histogram(FRAME["visits"], [1, 2, 4])[0].tolist()


def test_missing_values_have_a_cell(fed):
    for name in ("children", "region"):
        found = analytics.histogram(fed, name, epsilon=INF).counts
        assert by_label(found) == by_label(FRAME[name].value_counts(dropna=False))
    income = analytics.histogram(fed, "income", bins=[0, 1e4], epsilon=INF).counts
    assert income.tolist() == [(FRAME["income"] <= 1e4).sum(), FRAME["income"].isna().sum()]


def test_a_histogram_of_several_columns(fed):
    bins = {"change": [-2, 0, 2], "debt": 3}
    found = analytics.histogram(fed, ["change", "debt"], bins=bins, by="insured", epsilon=INF)
    rows = FRAME[FRAME["insured"]]
    expected = np.histogram2d(rows["change"], rows["debt"], [[-2, 0, 2], [-40, -27, -14, -1]])[0]
    np.testing.assert_array_equal(found.counts.loc[True].unstack(), expected)
    assert found.edges["debt"].tolist() == [-40, -27, -14, -1]


@pytest.mark.parametrize("column", NUMERIC)
def test_quantiles(fed, column):
    levels = [0, 0.01, 0.5, 0.9, 1]
    found = analytics.quantiles(fed, column, levels, by="insured", epsilon=INF)
    expected = FRAME.groupby("insured")[column].quantile(levels, interpolation="lower")
    assert found.values.tolist() == expected.tolist()
    assert (found.values.dtype == np.int64) == fed.schema[column].integer
    assert [end.tolist() for end in found.interval()] == [expected.tolist()] * 2


@settings(max_examples=25)
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=6), st.floats(0, 1))
def test_quantiles_of_any_floats(values, level):
    found = analytics.quantiles(one_column(values, Numeric(-1e300, 1e300)), "x", level, epsilon=INF)
    assert found.values.item() == np.quantile(values, level, method="lower")


def test_a_column_with_one_possible_value():
    fed = one_column([7.5] * 9, Numeric(7.5, 7.5))
    for epsilon in (INF, 1):
        found = analytics.describe(fed, epsilon=epsilon)
        assert (found["x mean"].value, found["x std"].value) == (7.5, 0)
        assert found["x quartiles"].values.tolist() == [7.5] * 3
    assert analytics.histogram(fed, "x", epsilon=INF).counts.tolist() == [9]


def test_describe(fed):
    found = analytics.describe(fed, epsilon=INF)
    assert found["rows"].value == len(FRAME)
    for name in NUMERIC:
        assert found[f"{name} mean"].value == pytest.approx(FRAME[name].mean())
        assert found[f"{name} std"].value == pytest.approx(FRAME[name].std())
    table = found.to_frame()["estimate"]
    assert table["visits quartiles", "0.75"] == FRAME["visits"].quantile(0.75, "lower")
    assert table["region counts", "missing"] == FRAME["region"].isna().sum()


def test_a_variance_lost_in_rounding_is_still_inside_its_interval():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    schema = fedsec.Schema({"x": fedsec.Numeric(-1e9, 1e9)})
    fed = fedsec.simulate([frame[:100], frame[100:]], schema, budget=fedsec.Budget(np.inf))
    low, high = analytics.variance(fed, "x", epsilon=np.inf).interval()
    assert low <= frame.x.var() <= high
