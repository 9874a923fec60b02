"""Coins whose bias is irrational, tossed exactly by way of integer bounds on that bias."""

from collections.abc import Callable

from fedsec.noise._stream import RandomStream

# Maps a number of bits to integers with low ≤ bias · 2**bits ≤ high, closing in as bits grow.
Bounds = Callable[[int], tuple[int, int]]

_STEP_BITS = 16


def exp_bounds(numerator: int, denominator: int, bits: int) -> tuple[int, int]:
    """Integers a few units apart with low ≤ exp(−γ) · 2**bits ≤ high, for a fraction γ ≥ 0.

    γ is halved until it is below 1/2, where the Taylor series alternates and shrinks, and the
    sum is squared back with rounding outwards. A rounded term is short by less than 2 units, as
    it inherits at most half of its forerunner's error, and the terms left out sum to less than 2.
    """
    if numerator >= bits * denominator:
        return 0, 1
    halvings = (2 * numerator // denominator).bit_length()
    guard = halvings + bits.bit_length() + 4
    precision = bits + guard
    denominator <<= halvings
    total, term, index = 0, 1 << precision, 0
    while term:
        total += -term if index & 1 else term
        index += 1
        term = term * numerator // (denominator * index)
    low, high = total - 2 * index, total + 2 * index
    for _ in range(halvings):
        low, high = low * low >> precision, (high * high >> precision) + 1
    return low >> guard, (high >> guard) + 1


def toss(stream: RandomStream, bounds: Bounds, drawn: int = 0, bits: int = 0) -> bool:
    """Whether a uniform number in [0, 1), whose first `bits` bits are `drawn`, is below a bias.

    Further bits are drawn until the bounds settle the matter, so nothing is rounded.
    """
    while True:
        drawn = drawn << _STEP_BITS | int.from_bytes(stream.bytes(_STEP_BITS // 8), "little")
        bits += _STEP_BITS
        low, high = bounds(bits)
        if not low <= drawn < high:
            return drawn < low
