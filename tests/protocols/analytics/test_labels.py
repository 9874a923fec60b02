"""A bin's label holds exactly the rows that the bin counts."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fedsec
from fedsec import Categorical, Numeric
from fedsec.protocols import analytics, evaluation, synthesis
from tests.protocols.analytics.support import INF, federation

SCHEMA = fedsec.Schema(
    {
        "whole": Numeric(-2, 8, integer=True),
        "real": Numeric(-2, 8),
        "gaps": Numeric(-2, 8, nullable=True),
        "y": Categorical([0, 1]),
    }
)
FRAME = pd.DataFrame(np.random.default_rng(0).integers(-2, 9, (300, 3)), columns=list(SCHEMA)[:3])
FRAME = FRAME.assign(gaps=FRAME["gaps"].mask(FRAME.index % 9 == 0), y=FRAME.index % 2)
BY = {"gaps": [0, 1, 5]}


@pytest.fixture
def fed():
    yield federation(FRAME, SCHEMA)
    plt.close("all")


@pytest.mark.parametrize("column", ["whole", "real", "gaps"])
@pytest.mark.parametrize("bins", [[0, 1, 5], [-2, 0], [0.5, 2.5, 7.5], 1, 4])
def test_a_label_holds_the_rows_that_are_counted(fed, column, bins):
    found = analytics.histogram(fed, column, bins=bins, epsilon=INF)
    for counts in (found.counts, found.to_frame()["estimate"]):
        for label, count in counts[counts.index.notna()].items():
            assert count == sum(value in label for value in FRAME[column].dropna())
    index = found.counts.index.dropna()
    assert index.left.tolist() == found.edges[:-1].tolist()
    assert index.right.tolist() == pytest.approx(found.edges[1:])


def test_the_last_edge_finds_its_bin(fed):
    counts = analytics.histogram(fed, "whole", bins=[0, 1, 5], epsilon=INF).counts
    assert counts.loc[5] == counts.loc[1] == FRAME["whole"].between(1, 5).sum()


@pytest.mark.parametrize(
    "ask",
    [
        lambda fed: analytics.histogram(fed, "gaps", bins=BY, epsilon=INF),
        lambda fed: analytics.histogram(fed, "real", by=BY, epsilon=INF),
        lambda fed: analytics.mean(fed, "real", by={"y": None, **BY}, epsilon=INF),
        lambda fed: analytics.quantiles(fed, "whole", by=BY, epsilon=INF),
        lambda fed: analytics.correlation(fed, ["whole", "real"], by=BY, epsilon=INF),
        lambda fed: evaluation.evaluate(fed, score="real", label="y", by=BY, epsilon=INF),
    ],
)
def test_the_last_bin_is_shown_closed(fed, ask):
    found = ask(fed)
    for shown in (repr(found), found._repr_html_(), found.to_frame().to_csv()):
        assert "[0.0, 1.0)" in shown and "[1.0, 5.0]" in shown
    drawn = " ".join(text.get_text() for text in found.plot().findobj(plt.Text))
    assert "[0, 1)" in drawn and "[1, 5]" in drawn


def test_a_description_shows_it_closed_too(fed):
    assert "[1, 5]" in repr(analytics.describe(fed, "whole", by=BY, epsilon=INF))


NARROW = fedsec.Schema({"lat": Numeric(51.3, 51.7), "y": Categorical([False, True])})
CUTS = [51.496, 51.504, 51.5040001, 51.514]
NAMES = ["[51.3, 51.496)", "[51.496, 51.504)", "[51.504, 51.5040001)", "[51.5040001, 51.514)"]


@pytest.fixture
def narrow():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"lat": rng.normal(51.5, 0.01, 4000), "y": rng.random(4000) < 0.5})
    budget = fedsec.Budget(100, 1e-6)
    return fedsec.simulate([frame[:99], frame[99:]], NARROW, budget=budget, seed=0)


def test_close_edges_get_the_digits_that_tell_them_apart(narrow):
    model = synthesis.fit(narrow, cuts={"lat": CUTS}, epsilon=1)
    assert list(model.marginal("lat").index) == [*NAMES, "[51.514, 51.7]"]
    assert model.marginal("y").loc[True] == pytest.approx(0.5, abs=0.05)
    ax = analytics.count(narrow, by={"lat": [51.3, *CUTS]}, epsilon=1).plot()
    ticks = {tick.get_text()[:-1] for tick in [*ax.get_xticklabels(), *ax.get_yticklabels()]}
    assert ticks >= {name[:-1] for name in NAMES[1:3]}
    plt.close(ax.figure)
    assert evaluation.drift_reference(narrow, ["lat"], epsilon=1).to_frame().index.is_unique


def test_a_narrow_interval_is_printed_with_two_ends(narrow):
    mean = analytics.mean(narrow, "lat", epsilon=1)
    printed = re.search(r"interval (\S+) to (\S+)\)", repr(mean)).groups()
    assert tuple(map(float, printed)) == pytest.approx(mean.interval(), abs=1e-4)


def test_a_group_can_be_looked_up_as_it_is_shown(narrow):
    found = evaluation.evaluate(narrow, score="lat", label="y", by={"lat": 2}, epsilon=1)
    shown = found.auc.to_frame()["estimate"]
    assert [found[group].auc.value for group in shown.index] == shown.tolist()
