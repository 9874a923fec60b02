"""Noise laws and their divergences by brute force, sharing no code with the accountant."""

import numpy as np
from scipy import special, stats


def convolve(left, right):
    """The log masses of a sum, from those of its two terms."""
    total = np.full(len(left) + len(right) - 1, -np.inf)
    for offset, mass in enumerate(right):
        window = slice(offset, offset + len(left))
        total[window] = np.logaddexp(total[window], left + mass)
    return total


def add_up(share, parties):
    total = share
    for _ in range(parties - 1):
        total = convolve(total, share)
    return total


def gaussian(sigma, parties, reach=150):
    weights = -(np.arange(-reach, reach + 1) ** 2) / (2 * sigma**2)
    return add_up(weights - special.logsumexp(weights), parties)


def difference(half):
    return convolve(half, half[::-1])


def skellam(variance, reach=600):
    return difference(stats.poisson.logpmf(np.arange(reach), variance / 2))


def polya(scale, shape, reach=1500):
    return difference(stats.nbinom.logpmf(np.arange(reach), shape, -np.expm1(-1 / scale)))


def neighbours(law, shift, reach=120):
    """The law with and without a shift, on a window where truncation has not touched it."""
    middle = len(law) // 2
    window = np.arange(middle - reach, middle + reach + 1)
    return law[window - shift], law[window]


def divergence(p, q, order):
    return special.logsumexp(order * p + (1 - order) * q) / (order - 1)


def mixture(p, q, rate):
    return np.logaddexp(np.log(rate) + p, np.log1p(-rate) + q)


def log_tail(law, bound):
    return special.logsumexp(law[np.abs(np.arange(len(law)) - len(law) // 2) > bound])


def variance(law):
    return np.exp(law) @ (np.arange(len(law)) - len(law) // 2) ** 2
