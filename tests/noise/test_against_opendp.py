"""Two-sample tests. OpenDP takes no seed, so together they fail by chance under 1 in 10⁹."""

from fractions import Fraction

import numpy as np
import pytest

from fedsec.noise import discrete_gaussian, exponential_mechanism, polya
from tests.noise.support import seeded

FALSE_ALARM = 1e-10
DRAWS = 20_000


def differ(ours, theirs):
    """Whether the two distribution functions lie further apart than chance allows.

    The Dvoretzky–Kiefer–Wolfowitz bound holds for discrete laws, and at every sample size.
    """
    points = np.union1d(ours, theirs)
    first, second = (np.searchsorted(np.sort(x), points, "right") / len(x) for x in (ours, theirs))
    allowed = sum(np.sqrt(np.log(4 / FALSE_ALARM) / (2 * len(x))) for x in (ours, theirs))
    return np.abs(first - second).max() > allowed


@pytest.fixture
def opendp():
    import opendp.domains
    import opendp.measurements
    import opendp.measures
    import opendp.metrics

    was_enabled = "contrib" in opendp.mod.GLOBAL_FEATURES
    opendp.mod.enable_features("contrib")
    yield opendp
    if not was_enabled:
        opendp.mod.disable_features("contrib")


@pytest.fixture
def vectors(opendp):
    return opendp.domains.vector_domain(opendp.domains.atom_domain(T="i64"))


@pytest.mark.parametrize("sigma", [4, 2**30])
def test_gaussian(opendp, vectors, sigma):
    metric = opendp.metrics.l2_distance(T="i64")
    theirs = opendp.measurements.make_gaussian(vectors, metric, float(sigma))([0] * DRAWS)
    assert not differ(discrete_gaussian(seeded(), sigma, 500_000), theirs)
    assert differ(discrete_gaussian(seeded(), sigma * 3 // 2, 500_000), theirs)


@pytest.mark.parametrize("scale", [Fraction(3, 2), Fraction(1000)])
def test_summed_polya_shares(opendp, vectors, scale):
    metric = opendp.metrics.l1_distance(T="i64")
    theirs = opendp.measurements.make_laplace(vectors, metric, float(scale))([0] * DRAWS)
    shares = polya(seeded(), scale, 4, 400_000).reshape(4, -1)
    assert not differ(shares.sum(axis=0), theirs)
    assert differ(shares[:2].sum(axis=0), theirs)


def test_exponential_mechanism(opendp, vectors):
    scores, stream = [0, 2, 4, 6], seeded()
    # Under zCDP, OpenDP adds Gumbel noise, so that P(i) ∝ exp(score / scale).
    noisy_max = opendp.measurements.make_noisy_max(
        vectors,
        opendp.metrics.linf_distance(T="i64"),
        opendp.measures.zero_concentrated_divergence(),
        scale=4.0,
    )
    theirs = [noisy_max(scores) for _ in range(3000)]

    def ours(epsilon):
        options = {"epsilon": epsilon, "sensitivity": 1}
        return [exponential_mechanism(stream, scores, **options) for _ in range(6000)]

    assert not differ(ours(Fraction(1, 2)), theirs)
    assert differ(ours(Fraction(3, 2)), theirs)
