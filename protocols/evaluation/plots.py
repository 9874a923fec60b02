"""Pictures of a classifier's quality. Each takes tables, by the name to put in the legend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedsec.plotting import axes_or_new, literal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_SQUARE = (4.6, 4.4)
_UNIT = (-0.01, 1.01)
_MAX_NAMED = 10
_MAX_BARS = 30


def curves(tables: Mapping[str, pd.DataFrame], x: str, y: str, ax: Axes | None) -> Axes:
    """One line for each table, in the unit square."""
    ax = axes_or_new(ax, size=_SQUARE)
    lines = [ax.plot(table[x], table[y], ".-", markersize=4)[0] for table in tables.values()]
    ax.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "), xlim=_UNIT, ylim=_UNIT)
    if len(tables) <= _MAX_NAMED:
        ax.legend(lines, map(literal, tables), frameon=False)
    return ax


def reliability(tables: Mapping[str, pd.DataFrame], ax: Axes | None) -> Axes:
    """The rate of positives against the score, with bars of two deviations of the noise."""
    ax = axes_or_new(ax, size=_SQUARE)
    points = []
    for number, table in enumerate(tables.values()):
        points += ax.plot(table["score"], table["rate"], "o", color=f"C{number}", markersize=4)
        radius = 2 * table["stderr"]
        ax.vlines(table["score"], table["rate"] - radius, table["rate"] + radius, f"C{number}")
    ax.set(xlabel="score", ylabel="rate of positives", ylim=_UNIT)
    if len(points) <= _MAX_NAMED:
        ax.legend(points, map(literal, tables), frameon=False, loc="upper left")
    return ax


def diagonal(ax: Axes) -> Axes:
    """Add the line on which both axes agree."""
    ax.plot([0, 1], [0, 1], ":", color="grey", linewidth=1, zorder=0)
    return ax


def distances(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """A bar for each of the columns that moved most, coloured if it drifted."""
    table = table.sort_values(["drifted", "distance"], ascending=False).head(_MAX_BARS)
    ax = axes_or_new(ax, size=(6.0, 1.2 + 0.3 * len(table)))
    colours = ["C3" if drifted else "lightgrey" for drifted in table["drifted"]]
    ax.barh(range(len(table)), table["distance"].fillna(0), color=colours)
    ax.set_yticks(range(len(table)), map(literal, table.index))
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="total variation distance (red: drifted)")
    return ax


def ranges(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Each column's centre, and one scale to either side, as a share of its declared range."""
    table = table.head(_MAX_BARS)
    ax = axes_or_new(ax, size=(6.0, 1.2 + 0.3 * len(table)))
    ax.errorbar(table["centre"], range(len(table)), xerr=table["scale"], fmt="o")
    ax.set_yticks(range(len(table)), map(literal, table.index))
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="centre ± scale, as a share of the bounds")
    return ax
