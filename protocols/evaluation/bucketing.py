"""The ways to choose a score's buckets and count the rows in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedsec.protocols.evaluation.counting import Counter, Counts
from fedsec.protocols.evaluation.hierarchy import Hierarchy
from fedsec.protocols.evaluation.histogram import Histogram, rising
from fedsec.protocols.evaluation.queries import Cuts
from fedsec.protocols.evaluation.scale import Scale
from fedsec.protocols.evaluation.scores import Floats

METHODS = ("adaptive", "two-round", "hierarchical", "equal-width")
MAX_GROUP_BUCKETS = 4096

_PILOT_SHARE = Fraction(1, 10)
_LOCAL_PILOT_SHARE, _LOCAL_PILOT_EPSILON = Fraction(1, 4), Fraction(2, 5)
_PILOT_LOGITS = 8
_FEW_VALUES = 32

# From the rows in a group and the deviation of a count, to a number of buckets.
BucketRule = Callable[[float, float], float]


class _Sizes(NamedTuple):
    pilot_cells: int
    zooms: int
    crowded: float  # the share of the rows in one cell that is worth a zoom
    depth: int
    equal_width: int
    hierarchical: int


_MASKS_ONLY = _Sizes(256, zooms=3, crowded=0.05, depth=10, equal_width=128, hierarchical=128)
_DISTRIBUTED = _Sizes(32, zooms=3, crowded=0.3, depth=10, equal_width=32, hierarchical=40)
_LOCAL = _Sizes(16, zooms=1, crowded=0.6, depth=6, equal_width=8, hierarchical=10)


def buckets_for_auc(rows: float, noise: float) -> float:
    """Noise grows as √B · noise / rows, and the corrected bias falls faster than 1 / B²."""
    return 2.2 * (rows / noise) ** 0.2 if noise else 128


def measure(
    counter: Counter,
    method: str,
    buckets: int | None,
    *,
    thresholds: Sequence[float] = (),
    rule: BucketRule = buckets_for_auc,
) -> list[Histogram]:
    """Spend the counter's plan on a histogram for each group, with edges at `thresholds`."""
    scale, sizes = counter.scale, _sizes(counter)
    most = MAX_GROUP_BUCKETS // counter.groups - len(thresholds)
    if method == "hierarchical":
        return _hierarchical(counter, buckets or min(sizes.hierarchical, most), thresholds)
    if method == "equal-width":
        cuts = scale.even(buckets or min(sizes.equal_width, most))
    elif scale.domain.integer and scale.span <= (buckets or min(_FEW_VALUES, most)):
        cuts = scale.even(int(scale.span))
    else:
        outline = sketch(counter, zoom=method == "adaptive")
        if buckets is None:
            noise = counter.final_noise(outline.rows)
            wanted = rule(outline.balanced_rows / counter.groups, noise)
            buckets = min(max(2 * round(wanted / 2), 4), 256, most)
        cuts = outline.quantiles(buckets)
    cuts = scale.cuts([*cuts, *thresholds])
    (counts,) = counter.final([cuts])
    return [
        Histogram(scale, cuts, values, variances[..., None] * np.eye(len(cuts) + 1))
        for values, variances in zip(*counts, strict=True)
    ]


class Outline:
    """A rough distribution of scores, in which the classes clear of the noise weigh alike.

    A little of it is uniform, and that part decides where the noise drowns the rows.
    """

    def __init__(self, scale: Scale, cuts: Cuts, counts: Floats, variances: Floats) -> None:
        self.scale, self.cuts = scale, cuts
        totals = np.maximum(counts.sum(axis=1), 1)
        self.rows = float(totals.sum())
        self.balanced_rows = float(len(totals) / np.sqrt(np.mean(1 / totals**2)))
        curves = [rising(row) for row in counts]
        trust = 1 / (variances.sum(axis=1) / totals**2 + 0.01)
        below = 4 * scale.edges(cuts)
        for curve, weight in zip(curves, trust, strict=True):
            below += weight * curve / max(curve[-1], 1)
        self.below: Floats = below / below[-1]

    def quantiles(self, buckets: int) -> Cuts:
        """The cuts of buckets of about equal mass."""
        logits = self.scale.logits(self.cuts)
        ranks = np.arange(1, buckets) / buckets
        return self.scale.cuts(self.scale.from_logits(np.interp(ranks, self.below, logits)))

    def crowded_ends(self, share: float) -> list[float]:
        """The ends of the cells that hold more than `share`, and could be divided."""
        ends = [self.scale.domain.lower, *self.cuts, self.scale.domain.upper]
        crowded = (np.diff(self.below) > share) & ~self.scale.tied(self.cuts)
        return [end for cell in np.flatnonzero(crowded) for end in ends[cell : cell + 2]]


def sketch(counter: Counter, *, zoom: bool, share: Fraction = _PILOT_SHARE) -> Outline:
    """Count in cells of equal width in logits. With `zoom`, look again where scores bunch."""
    scale, sizes, limit = counter.scale, _sizes(counter), counter.plan.limit
    if counter.local and limit is not None:
        share = min(_LOCAL_PILOT_SHARE, _LOCAL_PILOT_EPSILON / limit)

    def look(cuts: Cuts) -> Outline:
        values, variances = counter.pilot(cuts, share)
        return Outline(scale, cuts, values[0], variances[0])

    logits = np.linspace(-_PILOT_LOGITS, _PILOT_LOGITS, sizes.pilot_cells + 1)[1:-1]
    outline = look(scale.cuts(scale.from_logits(logits)))
    for _ in range(sizes.zooms * zoom):
        ends = outline.crowded_ends(sizes.crowded)
        if not ends or counter.final_noise(outline.rows) * sizes.pilot_cells > outline.rows:
            break
        outline = look(scale.cuts([*outline.quantiles(sizes.pilot_cells), *ends]))
    return outline


def _sizes(counter: Counter) -> _Sizes:
    if counter.plan.limit is None:
        return _MASKS_ONLY
    return _LOCAL if counter.local else _DISTRIBUTED


def _hierarchical(counter: Counter, buckets: int, thresholds: Sequence[float]) -> list[Histogram]:
    """One round counts a binary tree over the range, and its leaves are merged by mass."""
    scale, depth = counter.scale, _sizes(counter).depth
    if scale.domain.integer:  # every leaf must hold a whole number
        depth = min(depth, int(scale.span).bit_length() - 1)
    while depth and len(scale.even(2**depth)) + 1 < 2**depth:
        depth -= 1
    if not depth:
        return measure(counter, "equal-width", 2)
    levels = [scale.even(2**level) for level in range(1, depth + 1)]
    tree = Hierarchy(counter.final(levels[-1:] if counter.plan.limit is None else levels))

    grid = np.array(levels[-1])
    _, covariance = tree.merged(np.zeros(1, np.intp))
    pooled = Counts(tree.leaves.sum(axis=0), covariance.sum(axis=0)[:, 0])
    wanted = [*Outline(scale, levels[-1], *pooled).quantiles(buckets), *scale.cuts(thresholds)]
    nearest = np.unique(np.abs(grid[:, None] - wanted).argmin(axis=0))
    counts, covariances = tree.merged(np.append(0, nearest + 1))
    cuts = tuple(grid[nearest].tolist())
    return [Histogram(scale, cuts, *group) for group in zip(counts, covariances, strict=True)]
