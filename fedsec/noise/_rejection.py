"""Rejection sampling of integers z ≥ 0 with probability proportional to a weight w(z).

A candidate is z = block · width + offset, where the block is 0, 1, 2, … with probability
1/2, 1/4, 1/8, … and the offset is uniform below the width. It is kept with probability

    4/5 · 2**block · w(z),

which must not pass 1, nor rise in the tail. The factor 2**block cancels the chance of the block,
so a kept candidate has probability proportional to w(z).

To keep or not is to compare a uniform real number with that probability. The number's first 16
bits and a table of integer bounds settle nearly every case. `toss` settles the rest with as
many more bits as they need. The table makes sampling fast; it rounds nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import isqrt
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fedsec.noise._coins import exp_bounds, toss
from fedsec.noise._stream import RandomStream, integer_below

MAX_WIDTH = 2**56
BLOCKS = 8  # One byte picks a block below this one, or else "this one or later": the tail.
CELLS = 2**11  # in each block
COIN_BITS = 16

_BATCH = 2**13  # Small enough to stay in the processor's cache.
_LEADING_ZEROS = np.array([BLOCKS - byte.bit_length() for byte in range(256)], np.int64)

Integers = NDArray[np.int64]
Table = tuple[Integers, Integers]


class Weight(Protocol):
    """A weight on the integers from 0 up, known through bounds."""

    @property
    def width(self) -> int:
        """How many integers a block holds: at most `MAX_WIDTH`."""

    def bounds(self, z: int, bits: int) -> tuple[int, int]:
        """Integers a few units apart with low ≤ w(z) · 2**bits ≤ high."""

    @property
    def table(self) -> Table:
        """Bounds on the chance of keeping a candidate, in units of 2**−COIN_BITS.

        Entry i covers every z with ⌊z · CELLS / width⌋ = i, and the last covers the whole tail.
        """


@dataclass
class Decay:
    """w(z) = exp(−(z / width)**power / power): geometric at power 1 and Gaussian at power 2.

    The chance of keeping a candidate peaks at 4/5 · 2 · exp(−1/2) < 0.98.
    """

    width: int
    power: int

    def bounds(self, z: int, bits: int) -> tuple[int, int]:
        return exp_bounds(z**self.power, self.power * self.width**self.power, bits)

    @property
    def table(self) -> Table:
        return _decay_table(self.power)


@cache
def _decay_table(power: int) -> Table:
    """One table serves every width, since the weight depends on z / width alone."""
    bits, tail = 80, BLOCKS * CELLS
    # From one cell's edge to the next, w shrinks by a ratio, which itself shrinks by a constant.
    ratio_low, ratio_high = exp_bounds(1, power * CELLS**power, bits)
    shrink_low, shrink_high = exp_bounds(power - 1, CELLS**power, bits)
    edge_low = edge_high = 1 << bits
    low, high = [], []
    for cell in range(tail + 1):
        shift = bits - COIN_BITS - cell // CELLS
        high.append((4 * edge_high // 5 >> shift) + 1)
        edge_low, edge_high = edge_low * ratio_low >> bits, (edge_high * ratio_high >> bits) + 1
        low.append(4 * edge_low // 5 >> shift if cell < tail else 0)
        ratio_low = ratio_low * shrink_low >> bits
        ratio_high = (ratio_high * shrink_high >> bits) + 1
    return np.array(low, np.int64), np.array(high, np.int64)


def gather(attempt: Callable[[int], Integers], size: int) -> Integers:
    """The first `size` survivors of `attempt`, which tries a given number of candidates."""
    result = np.empty(size, np.int64)
    filled = 0
    while filled < size:
        wanted = min(size - filled, _BATCH)
        survivors = attempt(2 * wanted + 6 * isqrt(wanted) + 4)[: size - filled]
        result[filled : filled + survivors.size] = survivors
        filled += survivors.size
    return result


def candidates(
    stream: RandomStream, weight: Weight, count: int
) -> tuple[Integers, NDArray[np.bool_]]:
    """`count` candidates, and which are kept: each is z and kept with chance 2w(z) / (5·width)."""
    blocks = _LEADING_ZEROS.take(np.frombuffer(stream.bytes(count), np.uint8))
    offsets = stream.below(weight.width, count)
    coins = np.frombuffer(stream.bytes(2 * count), "<u2").astype(np.int64)
    values = blocks * weight.width + offsets
    cells = blocks * CELLS + _cell_in_block(offsets, weight.width)
    low, high = weight.table
    kept = coins < low.take(cells, mode="clip")
    unsettled = (coins < high.take(cells, mode="clip")) ^ kept
    for i in unsettled.nonzero()[0].tolist():
        z = int(values[i])
        while blocks[i] == BLOCKS and integer_below(stream, 2):
            z += weight.width
        if _keep(stream, weight, z, int(coins[i])):
            values[i], kept[i] = z, True  # Past 64 bits this raises; it never wraps.
    return values, kept


def _cell_in_block(offsets: Integers, width: int) -> Integers:
    """⌊offset · CELLS / width⌋, by long division where the product would pass 63 bits."""
    if width * CELLS <= 2**63:
        return offsets * CELLS // width
    leading: Integers = offsets * 64 // width
    rest: Integers = offsets * 64 - leading * width
    return leading * (CELLS // 64) + rest * (CELLS // 64) // width


def _keep(stream: RandomStream, weight: Weight, z: int, coin: int) -> bool:
    def bounds(bits: int) -> tuple[int, int]:
        low, high = weight.bounds(z, bits + z // weight.width)
        return 4 * low // 5, 4 * high // 5 + 1

    return toss(stream, bounds, coin, COIN_BITS)
