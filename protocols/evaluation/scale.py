"""The range of a score, and the places at which it can be cut."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fedsec.data import Numeric
from fedsec.protocols.evaluation.queries import Cuts
from fedsec.protocols.evaluation.scores import Floats

_CLOSEST = 2.0**-53


class Scale:
    """Maps a score's range to [0, 1], and on to logits. The whole number n covers [n, n + 1)."""

    def __init__(self, domain: Numeric) -> None:
        self.domain = domain
        self.span = domain.upper + domain.integer - domain.lower or 1.0

    @property
    def probability(self) -> bool:
        """Whether scores can be read as probabilities."""
        return self.domain.lower >= 0 and self.domain.upper <= 1

    def unit(self, scores: ArrayLike) -> Floats:
        """Scores as fractions of the range."""
        return (np.asarray(scores, np.float64) - self.domain.lower) / self.span

    def scores(self, units: ArrayLike) -> Floats:
        """The inverse of `unit`."""
        return self.domain.lower + np.asarray(units, np.float64) * self.span

    def edges(self, cuts: Cuts) -> Floats:
        """The ends of the buckets as rising fractions of the range. The last holds the top too."""
        return np.concatenate([[0], self.unit(cuts), [1 + 1e-12]])

    def logits(self, cuts: Cuts) -> Floats:
        """The ends of the buckets as finite logits."""
        units = np.clip(self.edges(cuts), _CLOSEST, 1 - _CLOSEST)
        return np.log(units) - np.log1p(-units)

    def from_logits(self, logits: Floats) -> Floats:
        """The scores at these logits."""
        return self.scores(1 / (1 + np.exp(-logits)))

    def cuts(self, scores: ArrayLike) -> Cuts:
        """Those of `scores` that divide the range, in order and each once."""
        cuts = np.asarray(scores, np.float64)
        cuts = np.ceil(cuts) if self.domain.integer else cuts
        cuts = cuts[(cuts > self.domain.lower) & (cuts <= self.domain.upper)]
        units, first = np.unique(self.unit(cuts), return_index=True)
        return tuple(cuts[first][units > 1e-100].tolist())

    def even(self, buckets: int) -> Cuts:
        """The cuts of at most this many buckets of equal width."""
        return self.cuts(self.scores(np.arange(1, buckets) / buckets))

    def tied(self, cuts: Cuts) -> np.ndarray:
        """Which buckets can hold only one value."""
        ends = np.array([self.domain.lower, *cuts, self.domain.upper + self.domain.integer])
        tied: np.ndarray = np.diff(ends) <= self.domain.integer
        return tied
