from fractions import Fraction

import numpy as np
import pytest

from fedsec.errors import InvalidArgument
from fedsec.limits import MAX_VECTOR_LENGTH
from fedsec.noise import (
    MAX_SIGMA,
    MAX_SKELLAM_VARIANCE,
    RandomStream,
    discrete_gaussian,
    exponential_mechanism,
    polya,
    skellam,
)
from tests.noise.support import seeded


def choose(stream, scores, epsilon=1, sensitivity=1):
    return exponential_mechanism(stream, scores, epsilon=epsilon, sensitivity=sensitivity)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (discrete_gaussian, (0, 1), "sigma is too small"),
        (discrete_gaussian, (MAX_SIGMA + 1, 1), "sigma is too large"),
        (discrete_gaussian, (4.0, 1), "sigma is a float"),
        (discrete_gaussian, (True, 1), "sigma is a bool"),
        (discrete_gaussian, (4, -1), "size is too small"),
        (discrete_gaussian, (4, MAX_VECTOR_LENGTH + 1), "past the limit"),
        (polya, (Fraction(0), 1, 1), "scale is zero or negative"),
        (polya, (float("nan"), 1, 1), "scale is a float"),
        (polya, (Fraction(2**56 + 1), 1, 1), "numerator of scale is too large"),
        (polya, (Fraction(1, 2**64), 1, 1), "denominator of scale is too large"),
        (polya, (Fraction(1), 0, 1), "shares is too small"),
        (polya, (Fraction(1), 1, MAX_VECTOR_LENGTH + 1), "past the limit"),
        (skellam, (0, 1), "variance is too small"),
        (skellam, (MAX_SKELLAM_VARIANCE + 1, 1), "variance is too large"),
        (skellam, (1, 2.5), "size is a float"),
        (choose, ([],), "no candidates"),
        (choose, (np.array(3),), "no candidates"),
        (choose, (np.array([0.5]),), "score is a float"),
        (choose, (np.ones((2, 2), int),), "score is a list"),
        (choose, ([1], 0), "epsilon is zero or negative"),
        (choose, ([1], float("inf")), "epsilon is a float"),
        (choose, ([1], 1, -1), "sensitivity is zero or negative"),
        (RandomStream.bytes, (-1,), "n is too small"),
        (RandomStream.below, (0, 1), "bound is too small"),
        (RandomStream.below, (2**63 + 1, 1), "bound is too large"),
        (RandomStream.bernoulli, (Fraction(3, 2), 1), "from 0 to 1"),
        (RandomStream.bernoulli, (0.5, 1), "probability is a float"),
    ],
)
def test_a_bad_argument_is_named(call, arguments, message):
    with pytest.raises(InvalidArgument, match=message):
        call(seeded(), *arguments)


@pytest.mark.parametrize("key", [b"", bytes(16), "k" * 32, 7])
def test_a_key_is_32_bytes(key):
    with pytest.raises(InvalidArgument, match="32 bytes"):
        RandomStream(key)


@pytest.mark.parametrize("sample", [discrete_gaussian, skellam])
def test_numpy_integers_do_not_overflow_inside(sample):
    from_numpy = sample(seeded(), np.int64(2**48), np.int16(30_000))
    assert np.array_equal(from_numpy, sample(seeded(), 2**48, 30_000))
