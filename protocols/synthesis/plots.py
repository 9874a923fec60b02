"""Pictures of a model and of its quality."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from fedsec.plotting import axes_or_new, literal
from fedsec.protocols.synthesis.domain import Floats, columns_of
from fedsec.protocols.synthesis.estimation import Measurement
from fedsec.protocols.synthesis.graphical import GraphicalModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 25


def graph(
    names: Sequence[str],
    distribution: GraphicalModel,
    measured: Sequence[Measurement],
    ax: Axes | None,
) -> Axes:
    """Columns on a circle. A line's width is the model's L1 distance from independence."""
    ax = axes_or_new(ax, size=(6.5, 5.5))
    strengths: dict[tuple[int, ...], float] = {}
    for pair in dict.fromkeys(p for m in measured for p in combinations(m.scope, 2)):
        joint = distribution.marginal(pair, distribution.cells).reshape(
            distribution.domain.shape(pair)
        )
        distance = float(np.abs(joint - np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())
        strengths[columns_of(pair)] = max(distance, strengths.get(columns_of(pair), 0))

    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / len(names)
    x, y = np.cos(angles), np.sin(angles)
    for ends, strength in strengths.items():
        width, alpha = 0.4 + 5 * strength, min(0.3 + strength, 0.9)
        ax.plot(x[list(ends)], y[list(ends)], color="C0", linewidth=width, alpha=alpha)
    ax.scatter(x, y, color="black", s=20, zorder=3)
    size = min(9, 400 / len(names))
    for name, across, up in zip(names, x, y, strict=True):
        side = "center" if abs(across) < 0.05 else "left" if across > 0 else "right"
        ax.text(1.08 * across, 1.08 * up, literal(name), ha=side, va="center", size=size)
    ax.set(xlim=(-1.7, 1.7), ylim=(-1.2, 1.2), aspect="equal", title="Columns measured together")
    ax.set_axis_off()
    return ax


def fit(measured: Sequence[Measurement], fitted: Sequence[Floats], ax: Axes | None) -> Axes:
    """Noisy counts against the model's, on axes that are linear where the noise is."""
    ax = axes_or_new(ax, size=(5.0, 4.6))
    noisy, model = np.concatenate([m.counts for m in measured]), np.concatenate(fitted)
    noise = float(np.median([np.sqrt(np.mean(m.variance)) for m in measured]))
    line = np.append(0, np.geomspace(0.1, max(model.max(), 1), 100))
    band = "± 2 s.d. of typical noise"
    ax.fill_between(line, line - 2 * noise, line + 2 * noise, color="C1", alpha=0.3, label=band)
    ax.scatter(model, noisy, s=5, alpha=0.5, linewidths=0, rasterized=True, label="a measured cell")
    linear = 10 ** np.ceil(np.log10(max(2 * noise, 1)))
    ax.set_xscale("symlog", linthresh=linear)
    ax.set_yscale("symlog", linthresh=linear)
    ax.set(xlabel="the model's count", ylabel="noisy count", title="Fit to the measurements")
    ax.legend(frameon=False, loc="upper left")
    return ax


def errors(labels: Sequence[str], values: Floats, floors: Floats, ax: Axes | None) -> Axes:
    """The largest errors, each with what noise alone would show."""
    worst = np.argsort(values)[-_MAX_BARS:]
    ax = axes_or_new(ax, size=(6.5, 1.2 + 0.22 * len(worst)))
    places = np.arange(len(worst))
    ax.barh(places, values[worst], label="estimated error")
    ax.scatter(floors[worst], places, marker="|", color="black", label="noise of this report")
    ax.set_yticks(places, [literal(labels[place]) for place in worst], size=8)
    ax.set(xlabel="L1 distance between shares", title="Error of the model's marginals")
    ax.legend(frameon=False, loc="lower right")
    return ax
