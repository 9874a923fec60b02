import copy
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from fedsec.noise import RandomStream
from fedsec.noise._stream import integer_below
from tests.noise.support import FITS, ScriptedStream, fit, seeded, word

COPIERS = [copy.copy, copy.deepcopy, lambda stream: pickle.loads(pickle.dumps(stream))]

FORKING = """
import os
from fedsec.noise import RandomStream

stream = RandomStream()
stream.bytes(5)
for _ in range(3):
    if os.fork():
        os.wait()
print(stream.bytes(16).hex())
"""


def test_a_keyed_stream_is_aes_256_in_counter_mode():
    # The zero key on the blocks 0, 1 and 2; the last two are in the GCM paper's cases 13 and 14.
    stream = RandomStream(bytes(32))
    assert (stream.bytes(5) + stream.bytes(0) + stream.bytes(43)).hex() == (
        "dc95c078a2408989ad48a21492842087"
        "530f8afbc74536b9a963b4f1c4cb738b"
        "cea7403d4d606b6e074ec5d3baf39d18"
    )


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_of_a_keyed_stream_goes_on_from_the_same_place(copier):
    stream = seeded()
    stream.bytes(37)
    assert copier(copier(stream)).bytes(50) == stream.bytes(50)


@pytest.mark.parametrize("copier", COPIERS)
def test_copies_of_a_secret_stream_never_agree(copier):
    stream = RandomStream()
    streams = [stream, copier(stream), copier(stream), RandomStream()]
    assert len({each.bytes(16) for each in streams}) == 4


def test_the_pickle_of_a_secret_stream_holds_no_secret():
    used = RandomStream()
    used.bytes(100)
    assert pickle.dumps(used) == pickle.dumps(RandomStream())


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_forked_workers_never_repeat():
    run = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, check=True)
    assert len(set(run.stdout.split())) == 8


@pytest.mark.parametrize("bound", [6, 3 * 2**61, 6 * (2**64 // 12 - 1)])
def test_below_is_uniform_where_a_remainder_would_not_be(bound):
    draws = seeded().below(bound, 100_000)
    assert fit(draws // (bound // 6), np.arange(6), np.ones(6)) > FITS


def test_below_at_the_ends_of_its_range():
    assert not seeded().below(1, 100).any()
    assert fit(seeded().below(2**63, 10_000) >> 60, np.arange(8), np.ones(8)) > FITS


def test_left_over_patterns_are_drawn_again():
    each = (2**64 - 1) // 10
    stream = ScriptedStream(word(10 * each), word(10 * each - 1), word(2**64 - 1), word(each))
    assert stream.below(10, 2).tolist() == [1, 9]
    assert integer_below(ScriptedStream(word(65530, 2), word(65529, 2)), 10) == 9


@pytest.mark.parametrize("probability", [Fraction(1, 3), Fraction(1, 2), Fraction(1, 1000)])
def test_bernoulli_law(probability):
    coins = seeded().bernoulli(probability, 1_000_000)
    weights = [float(1 - probability), float(probability)]
    assert fit(coins.astype(int), np.arange(2), weights) > FITS


def test_bernoulli_at_zero_and_one():
    assert not seeded().bernoulli(Fraction(0), 10_000).any()
    assert seeded().bernoulli(Fraction(1), 10_000).all()


def test_bernoulli_follows_a_tie_for_as_long_as_it_lasts():
    stream = ScriptedStream(bytes([85] * 40 + [84, 86]))  # In base 256, 1/3 is 85 recurring.
    assert stream.bernoulli(Fraction(1, 3), 2).tolist() == [True, False]
    assert ScriptedStream(bytes([127, 128])).bernoulli(Fraction(1, 2), 2).tolist() == [True, False]
