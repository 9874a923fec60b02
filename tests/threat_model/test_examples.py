"""Each attack in `examples/` works without the protection, and fails against the defaults."""

import numpy as np

from examples import differencing, lone_voter, weights_reveal_sizes


def test_weights_in_the_clear_give_away_the_order_of_sizes():
    exposed, protected = weights_reveal_sizes.main(seed=0)
    assert exposed > 0.75 and abs(protected) < 0.45


def test_a_lone_voter_gives_away_its_table():
    exposed, protected = lone_voter.main(seed=0)
    assert exposed == 0 and protected > 20


def test_two_exact_sums_give_away_a_party():
    exact, refusal, noisy = differencing.main(seed=0)
    assert exact.tolist() == differencing.TRUTH.tolist()
    assert "everyone in every round" in refusal
    assert np.abs(noisy - differencing.TRUTH).max() > 5
