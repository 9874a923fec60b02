"""Each sampler fits its exact law, and the same test rejects a law that is slightly wrong."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from fedsec.noise import (
    MAX_SIGMA,
    MAX_SKELLAM_VARIANCE,
    discrete_gaussian,
    exponential_mechanism,
    polya,
    skellam,
)
from tests.noise.support import FITS, REJECTED, fit, fit_limit, fit_low_bits, seeded


def around_zero(reach):
    return np.arange(-int(reach), int(reach) + 1)


@pytest.mark.parametrize("sigma", [1, 2, 4, 7, 100, 2047, 2049, 5000])
def test_gaussian_law(sigma):
    draws, z = discrete_gaussian(seeded(sigma), sigma, 2_000_000), around_zero(8 * sigma)
    assert fit(draws, z, np.exp(-(z**2) / (2 * sigma**2))) > FITS
    assert fit(draws, z, np.exp(-(z**2) / (2 * (1.02 * sigma) ** 2))) < REJECTED


def test_gaussian_is_not_a_rounded_normal():
    z = around_zero(16)
    rounded = stats.norm.cdf(z + 0.5, scale=2) - stats.norm.cdf(z - 0.5, scale=2)
    assert fit(discrete_gaussian(seeded(), 2, 2_000_000), z, rounded) < REJECTED


def test_gaussian_law_holds_one_draw_at_a_time():
    stream, z = seeded(), around_zero(16)
    draws = np.concatenate([discrete_gaussian(stream, 2, 1) for _ in range(10_000)])
    assert fit(draws, z, np.exp(-(z**2) / 8)) > FITS


@pytest.mark.parametrize("sigma", [2**20 + 1, 3**21, 2**48, 2**52, 2**52 + 1, 3**35, MAX_SIGMA])
def test_wide_gaussian(sigma):
    draws = discrete_gaussian(seeded(sigma), sigma, 500_000)
    assert fit_limit(draws / sigma, stats.norm) > FITS
    assert fit_limit(draws / sigma, stats.norm(scale=1.02)) < REJECTED
    assert fit_low_bits(draws) > FITS


def share_law(scale, shares, reach):
    one = stats.nbinom.pmf(np.arange(reach + 1), 1 / shares, -np.expm1(-1 / float(scale)))
    return around_zero(reach), np.convolve(one, one[::-1])


@pytest.mark.parametrize("shares", [1, 2, 9])
@pytest.mark.parametrize("scale", [Fraction(1, 3), Fraction(7, 2), Fraction(2**25 + 1, 2**20)])
def test_polya_law(scale, shares):
    draws = polya(seeded(shares), scale, shares, 400_000)
    assert fit(draws, *share_law(scale, shares, 1000)) > FITS
    assert fit(draws, *share_law(scale, 1.2 * shares, 1000)) < REJECTED


def test_polya_law_holds_one_draw_at_a_time():
    stream = seeded()
    draws = np.concatenate([polya(stream, Fraction(5), 3, 1) for _ in range(8000)])
    assert fit(draws, *share_law(5, 3, 200)) > FITS
    assert fit(draws, *share_law(5, 4, 200)) < REJECTED


@pytest.mark.parametrize(
    ("scale", "shares"), [(Fraction(1, 2), 3), (Fraction(10, 3), 10), (Fraction(300), 5)]
)
def test_polya_shares_sum_to_discrete_laplace(scale, shares):
    draws = np.array([polya(seeded(party), scale, shares, 100_000) for party in range(shares)])
    z = around_zero(40 * scale)
    laplace = np.exp(-np.abs(z) / float(scale))
    assert fit(draws.sum(axis=0), z, laplace) > FITS
    assert fit(draws[1:].sum(axis=0), z, laplace) < REJECTED


@pytest.mark.parametrize("scale", [Fraction(2**56 - 1, 2**8), Fraction(3**35, 2**20), 2**56])
def test_wide_polya(scale):
    total = polya(seeded(), scale, 3, 150_000).reshape(3, -1).sum(axis=0)
    assert fit_limit(total / float(scale), stats.laplace) > FITS
    assert fit_limit(total / float(scale), stats.laplace(scale=1.15)) < REJECTED
    assert fit_low_bits(total) > FITS


def test_polya_far_below_one_is_zero():
    assert not polya(seeded(), Fraction(1, 2**20), 4, 10_000).any()


@pytest.mark.parametrize("variance", [1, 2, 3, 8, 101, 2**16 + 1])
def test_skellam_law(variance):
    draws, z = skellam(seeded(variance), variance, 500_000), around_zero(8 * variance**0.5 + 8)
    assert fit(draws, z, stats.skellam.pmf(z, variance / 2, variance / 2)) > FITS
    assert fit(draws, z, stats.skellam.pmf(z, variance * 0.54, variance * 0.54)) < REJECTED


@pytest.mark.parametrize("variance", [2**23, 2**36 + 1, 2**64, MAX_SKELLAM_VARIANCE])
def test_wide_skellam(variance):
    draws = skellam(seeded(variance), variance, 100_000)
    assert fit_limit(draws / variance**0.5, stats.norm) > FITS
    assert fit_limit(draws / variance**0.5, stats.norm(scale=1.05)) < REJECTED
    assert fit_low_bits(draws) > FITS


@pytest.mark.parametrize(
    "scores",
    [
        [0, 3, -2, 3, 5],
        [Fraction(1, 3), 2, Fraction(-7, 2), np.int64(4)],
        [10**40, 10**40 + 4],
        np.array([250, 255, 252], np.uint8),
        np.array([2**63 - 1, 2**63 - 4, -(2**63)]),
    ],
)
def test_exponential_mechanism_law(scores):
    stream, options = seeded(), {"epsilon": Fraction(3, 2), "sensitivity": Fraction(5, 2)}
    draws = np.array([exponential_mechanism(stream, scores, **options) for _ in range(4000)])
    exact = np.array(scores, object)
    gaps, indices = (exact - exact.max()).astype(float), np.arange(len(scores))
    assert fit(draws, indices, np.exp(0.3 * gaps)) > FITS
    assert fit(draws, indices, np.exp(0.6 * gaps)) < REJECTED


def test_exponential_mechanism_finds_one_far_ahead():
    scores = np.zeros(5000, np.int64)
    scores[1234] = 10**15
    assert exponential_mechanism(seeded(), scores, epsilon=Fraction(1), sensitivity=1) == 1234


SAMPLERS = {
    "gaussian": lambda stream, size: discrete_gaussian(stream, 1000, size),
    "polya": lambda stream, size: polya(stream, Fraction(20), 3, size),
    "skellam": lambda stream, size: skellam(stream, 1000, size),
}


@pytest.mark.parametrize("sample", SAMPLERS.values(), ids=SAMPLERS)
class TestEverySampler:
    @pytest.mark.parametrize("size", [0, 1, 8193])
    def test_gives_a_writable_array_of_the_size_asked(self, sample, size):
        draws = sample(seeded(), size)
        assert (draws.shape, draws.dtype, draws.flags.writeable) == ((size,), np.int64, True)

    def test_repeats_under_a_key_and_moves_on(self, sample):
        stream = seeded()
        first = sample(stream, 100)
        assert np.array_equal(first, sample(seeded(), 100))
        assert not np.array_equal(first, sample(stream, 100))

    def test_neighbouring_draws_are_independent(self, sample):
        draws = sample(seeded(), 100_000)
        for feature in draws, np.abs(draws):
            assert stats.spearmanr(feature[1:], feature[:-1]).pvalue > FITS

    def test_works_in_batches(self, sample):
        tracemalloc.start()
        try:
            draws = sample(seeded(), 500_000)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < draws.nbytes + 2**22
