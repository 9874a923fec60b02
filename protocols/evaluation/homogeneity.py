"""A test of whether two noisy histograms come from one distribution."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fedsec.protocols.evaluation.histogram import LEAST_SIGNAL
from fedsec.protocols.evaluation.scores import Floats

_ENOUGH_EXCEEDANCES = 30
_FIRST_DRAWS = 250
_ENTRIES_AT_ONCE = 2**20


class Sample(NamedTuple):
    """Counts of independent rows, plus noise that is Laplace if `heavy_tails`, or else normal."""

    counts: Floats
    variance: float
    heavy_tails: bool

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def informative(self) -> bool:
        """Whether the number of rows stands out of the noise."""
        return self.rows > LEAST_SIGNAL * math.sqrt(len(self.counts) * self.variance) + 0.5

    @property
    def shares(self) -> Floats:
        """The nearest distribution to the counts, in least squares."""
        return _onto_simplex(self.counts / self.rows)

    def simulate(self, shares: Floats, draws: int, rng: np.random.Generator) -> Floats:
        """Draws × cells: what this sample might have been, if its rows followed `shares`."""
        counts = rng.multinomial(round(self.rows), shares, draws)
        if self.heavy_tails:
            return counts + rng.laplace(0, math.sqrt(self.variance / 2), counts.shape)
        return counts + rng.normal(0, math.sqrt(self.variance), counts.shape)


def p_value(first: Sample, second: Sample, *, most_draws: int, rng: np.random.Generator) -> float:
    """How often sampling and noise, in both samples, would give a difference this large.

    The statistic is Pearson's with the noise added to each cell's variance. Its law is simulated
    under the pooled distribution, since small cells and Laplace noise are far from normal. Drawing
    stops once the answer is plain (Besag and Clifford, Biometrika 1991).
    """
    if not (first.informative and second.informative):
        return 1.0
    cells = len(first.counts)
    sampling = 1 / first.rows + 1 / second.rows
    noise = first.variance / first.rows**2 + second.variance / second.rows**2
    errors = [(1 + cells * each.variance / each.rows) / each.rows for each in (first, second)]
    trust = errors[1] / sum(errors)

    def statistic(one: Floats, other: Floats) -> Floats:
        one, other = (x / np.maximum(x.sum(axis=-1, keepdims=True), 0.5) for x in (one, other))
        pooled = np.maximum(trust * one + (1 - trust) * other, 0)
        return np.asarray(((one - other) ** 2 / (pooled * sampling + noise + 1e-300)).sum(axis=-1))

    observed = statistic(first.counts, second.counts) * (1 - 1e-9)  # ties count as exceedances
    shares = _onto_simplex(
        trust * first.counts / first.rows + (1 - trust) * second.counts / second.rows
    )
    drawn = exceeded = 0
    while drawn < most_draws and exceeded < _ENOUGH_EXCEEDANCES:
        draws = min(max(drawn, _FIRST_DRAWS), most_draws - drawn, _ENTRIES_AT_ONCE // cells + 1)
        simulated = statistic(*(each.simulate(shares, draws, rng) for each in (first, second)))
        exceeded += int((simulated >= observed).sum())
        drawn += draws
    return (exceeded + 1) / (drawn + 1)


def holm(p_values: Floats) -> Floats:
    """P-values adjusted so that the chance of any false alarm is within the level (Holm, 1979)."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _onto_simplex(shares: Floats) -> Floats:
    falling = np.sort(shares)[::-1]
    excess = ((np.cumsum(falling) - 1) / np.arange(1, len(shares) + 1)).max()
    kept: Floats = np.maximum(shares - excess, 0)
    kept /= kept.sum()
    return kept
