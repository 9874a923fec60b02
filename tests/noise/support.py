"""Streams and statistical tests that the noise tests share."""

import numpy as np
from scipy import stats

from fedsec.noise import RandomStream

FITS = 1e-4  # A seeded sample of the right law has a p-value above this.
REJECTED = 1e-9


def seeded(seed=0):
    return RandomStream(seed.to_bytes(32, "big"))


class ScriptedStream(RandomStream):
    """Gives exactly the bytes of its script, and fails if asked for more."""

    def __init__(self, *script):
        self.unread = b"".join(script)

    def bytes(self, n):
        assert n <= len(self.unread), "the script ran out"
        given, self.unread = self.unread[:n], self.unread[n:]
        return given


def word(value, length=8):
    return value.to_bytes(length, "little")


def fit(draws, support, weights):
    """The chi-square p-value against weights on consecutive integers, with thin cells merged."""
    assert support[0] <= draws.min() and draws.max() <= support[-1]
    expected = np.asarray(weights) / np.sum(weights) * draws.size
    observed = np.bincount(draws - support[0], minlength=len(support))
    starts, mass, least = [0], 0.0, max(10, draws.size / 2000)
    for index, (here, ahead) in enumerate(
        zip(expected, draws.size - expected.cumsum(), strict=True)
    ):
        mass += here
        if mass >= least and ahead >= least:
            starts.append(index + 1)
            mass = 0.0
    return stats.chisquare(
        np.add.reduceat(observed, starts), np.add.reduceat(expected, starts)
    ).pvalue


def fit_limit(scaled_draws, law):
    """The p-value against a continuous law, for noise so wide that the two cannot be told apart."""
    cells = np.searchsorted(law.ppf(np.arange(1, 200) / 200), scaled_draws)
    return fit(cells, np.arange(200), np.ones(200))


def fit_low_bits(draws):
    """Noise that had passed through a float would have lost these."""
    return fit(draws & 255, np.arange(256), np.ones(256))
