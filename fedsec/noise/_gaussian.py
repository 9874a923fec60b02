"""The discrete Gaussian (Canonne, Kamath and Steinke 2020)."""

from fedsec.noise._arguments import draw_count, whole_number
from fedsec.noise._rejection import Decay, Integers, two_sided
from fedsec.noise._stream import RandomStream

MAX_SIGMA = 2**56


def discrete_gaussian(stream: RandomStream, sigma: int, size: int) -> Integers:
    """`size` independent draws with P(z) ∝ exp(−z² / 2σ²) on all the integers.

    Magnitudes are proposed in blocks of σ, each block half as likely as the one before, and kept
    with a probability proportional to their weight over their chance of being proposed. That
    coin is exact. A fair sign follows, and −0 is thrown away so that 0 is not counted twice.

    `sigma` is an integer from 1 to `MAX_SIGMA`. The tail is not cut: a draw past 64 bits, which
    lies 128σ out or more, would raise `OverflowError`.
    """
    sigma = whole_number(sigma, "sigma", 1, MAX_SIGMA)
    return two_sided(stream, Decay(sigma, power=2), draw_count(size))
