"""Exact samplers of integer noise, on a cryptographic stream and without floating point."""

from fedsec.noise._exponential import exponential_mechanism
from fedsec.noise._gaussian import MAX_SIGMA, discrete_gaussian
from fedsec.noise._polya import polya
from fedsec.noise._skellam import MAX_SKELLAM_VARIANCE, skellam
from fedsec.noise._stream import RandomStream

__all__ = [
    "MAX_SIGMA",
    "MAX_SKELLAM_VARIANCE",
    "RandomStream",
    "discrete_gaussian",
    "exponential_mechanism",
    "polya",
    "skellam",
]
