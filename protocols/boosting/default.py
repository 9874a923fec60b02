"""The default method: class counts, bins, additive effects, trees, and a last correction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedsec.data import Schema
from fedsec.federation import Plan
from fedsec.protocols.analytics.axes import Axis
from fedsec.protocols.analytics.binning import quantile_axes
from fedsec.protocols.analytics.queries import Marginals
from fedsec.protocols.boosting.additive import Curve, fit_curves, shifted
from fedsec.protocols.boosting.ensemble import Ensemble, Floats, margin_width
from fedsec.protocols.boosting.interactions import Trees, fit_trees
from fedsec.protocols.boosting.progress import Progress
from fedsec.protocols.boosting.sums import ROOT, Asker
from fedsec.protocols.boosting.tune import T

MOST_BINS = 64

_COUNTING = Fraction(1, 100)
_CORRECTIONS = 2
_RATE_ERROR = 0.001  # the deviation that the last correction aims at, in the mean prediction
_MOST_HISTOGRAM_ENTRIES = 2**20


class Noise(NamedTuple):
    """How the noise in a sum of unit sensitivity grows as its share of the plan shrinks."""

    whole: float
    power: float

    def at(self, share: float) -> float:
        return float(self.whole / share**self.power)


class Settings(NamedTuple):
    """What the default derives from the noisy class counts, the budget and the schema."""

    bins: int
    runs: int
    passes: int
    trees: Trees
    binning_share: Fraction
    tree_share: Fraction
    correction_share: Fraction


def choose_settings(counts: Floats, noise: Noise, schema: Schema, names: Sequence[str]) -> Settings:
    """Ask for as much detail as the signal can carry."""
    rows, features = float(counts.sum()), len(names)
    width = margin_width(len(counts))
    signal = (rows - float(counts.max())) / (len(counts) - 1)  # rows in a class but the largest
    # How far one feature's signal stands above the noise, if each feature is asked about once.
    clarity = signal / max(noise.at(1 / features), 1e-9)
    detail = min(clarity, 20 * math.sqrt(signal))
    runs = T["runs"] or _within(T["runk"] * detail**0.5, 2, 64)
    bins = T["bins"] or max(runs, 12)
    passes = T["passes"] or _within(math.log2(1 + clarity) * noise.power**-1 / 3, 1, 5)

    tree_share = (
        T["tshare"] if T["tshare"] is not None else min(max(math.log10(clarity / 20) / 3, 0), 0.5)
    )
    count = T["trees"] or _within(signal / max(noise.at(tree_share + 1e-9), 1e-9) / 20, 5, 100)
    depth = T["depth"] or 4
    cells = sum(Axis.even(schema, name, bins).size(schema) for name in names)
    greedy = (
        signal > 100 * noise.at(1 / (2 * 50 * 5 * features)) if T["greedy"] is None else T["greedy"]
    )
    trees = Trees(count if tree_share > 0.05 and features > 1 else 0, depth, greedy=False)
    if greedy and features > 1 and cells * width * 2**5 <= _MOST_HISTOGRAM_ENTRIES:
        trees = Trees(T["trees"] or 50, T["depth"] or 5, greedy=True)

    correction = _CORRECTIONS * (noise.whole / (_RATE_ERROR * rows)) ** (1 / noise.power)
    return Settings(
        bins=bins,
        runs=runs,
        passes=passes,
        trees=trees,
        binning_share=_percent(T["binshare"]),
        tree_share=_percent(tree_share if trees.count else 0),
        correction_share=_percent(min(max(correction, 0.01), 0.05)),
    )


def fit_default(plan: Plan, label: str, names: Sequence[str]) -> Progress:
    """Spend the whole plan on a model of `label`."""
    schema, pure = plan.schema, plan.budget.kind == "pure"
    classes = len(schema.categorical(label).categories)
    width = margin_width(classes)

    release = plan.sum(Marginals((Axis(label),), ((0,),)), share=_COUNTING)
    counts = np.maximum(release.value[:classes], release.stderr / 2 + 0.5)
    power = 1 if pure else 0.5
    noise = Noise(release.stderr * float(_COUNTING) ** power, power)
    settings = choose_settings(counts, noise, schema, names)
    T["last"] = settings

    axes = quantile_axes(plan, names, bins=settings.bins, share=settings.binning_share)
    log_odds = np.log(counts[-width:] / counts[0])
    progress = Progress(shifted(Ensemble.blank(schema, axes, classes), log_odds))

    # Without noise, a row's plain gradient is the better statistic.
    asker = Asker(plan, label, "newton" if plan.limit is None else "full-l1" if pure else "full-l2")
    curves = [Curve(schema, axis, width, settings.runs) for axis in axes]
    left = plan.remaining - settings.correction_share
    fit_curves(
        asker, progress, curves, passes=settings.passes, share=left * (1 - settings.tree_share)
    )
    if settings.trees.count:
        fit_trees(asker, progress, curves, settings.trees, share=left * settings.tree_share)
    for _ in range(_CORRECTIONS):
        _correct(Asker(plan, label, "newton"), progress, settings.correction_share / _CORRECTIONS)
    return progress


def _correct(asker: Asker, progress: Progress, share: Fraction) -> None:
    """Move the intercept so that the mean prediction of each class meets its rate."""
    ((g, h, variance),) = asker.leaves(progress.ensemble, [ROOT], share)
    weight = np.maximum(h[0], 0)
    shift = -g[0] * weight / (weight**2 + 25 * variance + 1)
    progress.ensemble = shifted(progress.ensemble, np.clip(shift, -1, 1))


def _within(value: float, least: int, most: int) -> int:
    return round(min(max(value, least), most))


def _percent(share: float) -> Fraction:
    return Fraction(round(100 * share), 100)
