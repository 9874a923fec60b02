"""A released histogram of scores by class. Every metric is post-processing of one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fedsec.protocols.evaluation.queries import Cuts
from fedsec.protocols.evaluation.scale import Scale
from fedsec.protocols.evaluation.scores import Floats

# A count within this many deviations of 0 may be nothing but noise.
LEAST_SIGNAL = 3.5


@dataclass(frozen=True, eq=False)
class Histogram:
    """Unbiased counts, so some may be negative.

    Attributes:
        counts: classes × buckets, negatives first.
        covariance: classes × buckets × buckets. The classes' noise is independent.
    """

    scale: Scale
    cuts: Cuts
    counts: Floats
    covariance: Floats

    def __add__(self, other: Histogram) -> Histogram:
        return Histogram(
            self.scale, self.cuts, self.counts + other.counts, self.covariance + other.covariance
        )

    def deviation(self, weights: Floats) -> float:
        """That of the noise in the sum of the counts, each multiplied by its weight."""
        return math.sqrt(max(np.einsum("ci,cij,cj", weights, self.covariance, weights), 0))

    def stands_out(self, weights: Floats) -> bool:
        """Whether a weighted sum of the counts is clearly above 0."""
        weights = np.broadcast_to(weights, self.counts.shape)
        return bool((weights * self.counts).sum() > LEAST_SIGNAL * self.deviation(weights) + 1e-9)

    def shares_above(self, threshold: float) -> tuple[Floats, int | None]:
        """How much of each count is at or above `threshold`; and which bucket it splits, if any."""
        domain = self.scale.domain
        shares = np.zeros_like(self.counts)
        threshold = math.ceil(threshold) if domain.integer else threshold
        if not domain.lower < threshold <= domain.upper:
            return shares + (threshold <= domain.lower), None
        bucket = int(np.searchsorted(self.cuts, threshold, side="right"))
        shares[:, bucket:] = 1
        if threshold in self.cuts:
            return shares, None
        ends = self.scale.edges(self.cuts)[bucket : bucket + 2]
        start, stop, at = self._smooth([*ends, self.scale.unit(threshold)]).T
        shares[:, bucket] = np.clip((stop - at) / (stop - start), 0, 1)
        return shares, bucket

    def mean_scores(self) -> Floats:
        """An estimate of the mean score in each bucket."""
        edges = self.scale.edges(self.cuts)
        # Simpson's rule is exact for the cubic pieces.
        start, middle, stop = (
            self._smooth(at).sum(axis=0)
            for at in (edges[:-1], (edges[:-1] + edges[1:]) / 2, edges[1:])
        )
        place = np.clip(5 / 6 - 2 / 3 * (middle - start) / (stop - start), 0, 1)
        domain = self.scale.domain
        means = self.scale.scores(edges[:-1] + place * np.diff(edges)) - domain.integer / 2
        means = np.where(self.scale.tied(self.cuts), [domain.lower, *self.cuts], means)
        return np.clip(means, [domain.lower, *self.cuts], [*self.cuts, domain.upper])

    @cached_property
    def _smooth(self) -> Any:
        """Each class's rows below a fraction of the range, by monotone cubic interpolation."""
        from scipy.interpolate import PchipInterpolator

        below = np.cumsum(np.maximum(self.counts, 0) + 1e-3, axis=1)
        return PchipInterpolator(
            self.scale.edges(self.cuts), np.pad(below, ((0, 0), (1, 0))), axis=1
        )


def rising(counts: Floats) -> Floats:
    """The running totals of noisy counts, from 0, mended so that they never fall."""
    from scipy.optimize import isotonic_regression

    totals = np.cumsum(counts)
    whole = max(totals[-1], 0)
    inner = isotonic_regression(totals[:-1]).x if len(totals) > 1 else []
    return np.concatenate([[0], np.clip(inner, 0, whole), [whole]])
