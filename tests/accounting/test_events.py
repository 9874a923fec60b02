import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import special

from fedsec import accounting as acc
from fedsec import codec
from fedsec.errors import InvalidArgument, ProtocolError
from tests.accounting import laws

ORDERS = (1.5, 2, 3, 4.5, 8)
NOISES = {
    "one gaussian": (acc.DiscreteGaussianSum(1, 1, 2, 4, 1), lambda: laws.gaussian(1, 1)),
    "narrow gaussians": (acc.DiscreteGaussianSum(1, 5, 1, 1, 1), lambda: laws.gaussian(1, 5)),
    "wide gaussians": (acc.DiscreteGaussianSum(4, 3, 3, 9, 1), lambda: laws.gaussian(4, 3)),
    "narrow skellam": (acc.SkellamSum(1, 2, 1, 1), lambda: laws.skellam(2)),
    "wide skellam": (acc.SkellamSum(10, 4, 3, 9), lambda: laws.skellam(40)),
    "narrow polya": (acc.PolyaSum(Fraction(1, 2), 3, 1), lambda: laws.polya(0.5, 1)),
    "wide polya": (acc.PolyaSum(Fraction(7, 2), 5, 2), lambda: laws.polya(3.5, 1)),
}
each_noise = pytest.mark.parametrize(("event", "law"), NOISES.values(), ids=NOISES)


@each_noise
def test_curve_bounds_the_true_divergence(event, law):
    p, q = laws.neighbours(law(), event.l1)
    for order in ORDERS:
        assert laws.divergence(p, q, order) <= event.rdp(order) * (1 + 1e-10)
    assert event.rdp(2) <= 2.5 * laws.divergence(p, q, 2)


@each_noise
def test_subsampling_bounds_both_directions(event, law):
    p, q = laws.neighbours(law(), event.l1)
    for rate, order in itertools.product((0.01, 0.3, 0.95), ORDERS):
        mixed = laws.mixture(p, q, rate)
        forward, reverse = laws.divergence(mixed, q, order), laws.divergence(q, mixed, order)
        bound = acc.Subsampled(rate, event).rdp(order)
        assert reverse <= forward + 1e-12
        assert forward <= bound + 1e-12
        assert bound < event.rdp(math.ceil(order))


def test_reverse_direction_is_smaller_on_every_swapped_pair_of_points():
    """The step that carries the theorem from densities to any symmetric law."""
    mass, rate = np.meshgrid(
        special.expit(np.linspace(-15, 15, 121)), np.linspace(0.005, 0.995, 67)
    )
    p = np.stack([mass, 1 - mass])
    q = p[::-1]
    mixed = (1 - rate) * q + rate * p
    for order in (2, 3, 5, 16, 40):
        forward = (q * (mixed / q) ** order).sum(axis=0)
        reverse = (q * (q / mixed) ** (order - 1)).sum(axis=0)
        assert (reverse <= forward * (1 + 1e-12)).all()


@pytest.mark.parametrize(
    ("event", "law"),
    [
        (acc.DiscreteGaussianSum(1, 3, 3, 5, 2), lambda: laws.gaussian(1, 3)),
        (acc.SkellamSum(2, 3, 3, 5), lambda: laws.skellam(6)),
        (acc.PolyaSum(Fraction(2), 3, 3), lambda: laws.polya(2, 1)),
    ],
)
def test_two_entries_moved_at_once(event, law):
    (p1, q1), (p2, q2) = laws.neighbours(law(), 1, 60), laws.neighbours(law(), -2, 60)
    p, q = np.add.outer(p1, p2), np.add.outer(q1, q2)
    mixed = laws.mixture(p, q, 0.2)
    for order in (2, 5):
        assert laws.divergence(p, q, order) <= event.rdp(order)
        worst = max(laws.divergence(mixed, q, order), laws.divergence(q, mixed, order))
        assert worst <= acc.Subsampled(0.2, event).rdp(order)


@pytest.mark.parametrize("epsilon", [0.05, 1, 5])
def test_local_steps_against_their_worst_cases(epsilon):
    truthful = special.log_expit(np.array([epsilon, -epsilon]))
    for order in ORDERS:
        assert laws.divergence(truthful, truthful[::-1], order) <= acc.PureStep(epsilon).rdp(order)
        worst = max(
            laws.divergence(
                special.log_softmax(epsilon / 2 * np.array([gap + 1, -1])),
                special.log_softmax(epsilon / 2 * np.array([gap, 0])),
                order,
            )
            for gap in np.linspace(-30, 30, 121)
        )
        assert worst <= acc.ExponentialMechanism(epsilon).rdp(order) <= 2.5 * worst


@pytest.mark.parametrize(
    ("event", "parties", "law"),
    [
        (acc.DiscreteGaussianSum(4, 2, 1, 1, 1), 5, lambda: laws.gaussian(4, 5)),
        (acc.SkellamSum(1, 1, 1, 1), 1, lambda: laws.skellam(1)),
        (acc.SkellamSum(20, 2, 1, 1), 9, lambda: laws.skellam(180)),
        (acc.PolyaSum(Fraction(3), 4, 1), 5, lambda: laws.polya(3, 5 / 4)),
        (acc.PolyaSum(Fraction(3), 1, 1), 100, lambda: laws.polya(3, 100)),
    ],
)
def test_tail_and_variance(event, parties, law):
    law, tail = law(), event.tail(parties)
    assert laws.log_tail(law, tail) < -100 * math.log(2) < laws.log_tail(law, tail // 3)
    assert parties * event.share_variance == pytest.approx(laws.variance(law))


def test_events_survive_both_encodings_past_64_bits():
    gaussian = acc.DiscreteGaussianSum(2**48, 3, 2**50, 2**90, 7)
    event = acc.Composed(
        (
            acc.Subsampled(Fraction(1, 3), acc.SkellamSum(2**80, 2, 5, 2**70)),
            acc.Composed((gaussian, acc.PolyaSum(Fraction(7, 3), 2, 1), acc.NoNoise())),
            acc.PureStep(0.1),
            acc.ExponentialMechanism(1),
        )
    )
    assert codec.decode(codec.encode(event), acc.Event) == event
    assert codec.decode_json(codec.encode_json(event), acc.Event, "text") == event
    assert event.rdp(2) == acc.event_epsilon(event, 1e-6) == math.inf


@pytest.mark.parametrize(
    "make",
    [
        lambda: acc.PureStep(-1),
        lambda: acc.PureStep(math.nan),
        lambda: acc.PureStep(1).rdp(1),
        lambda: acc.DiscreteGaussianSum(0, 1, 1, 1, 1),
        lambda: acc.DiscreteGaussianSum(1.5, 1, 1, 1, 1),
        lambda: acc.PolyaSum(1, 0, 1),
        lambda: acc.Subsampled(2, acc.PolyaSum(1, 1, 1)),
        lambda: acc.Subsampled(0.5, acc.ExponentialMechanism(1)),
        lambda: acc.Composed((1,)),
    ],
)
def test_meaningless_events_are_refused(make):
    with pytest.raises(InvalidArgument):
        make()


@pytest.mark.parametrize("fields", [{"type": "pure-step", "epsilon": "-1"}, {"type": "unknown"}])
def test_bad_events_do_not_decode(fields):
    with pytest.raises(ProtocolError):
        codec.decode(codec.encode(fields), acc.Event)
