"""Networks and federations for the causal benchmarks."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

import fedsec
from fedsec.protocols import causal
from fedsec.protocols.causal.examples import Node, sample


def simulate(
    tables: list[pd.DataFrame], schema: fedsec.Schema, seed: int, *, masking: bool = True
) -> fedsec.Federation:
    """Parties with no limit on their budget, whose noise adds up to that of central DP."""
    budget, threat = fedsec.Budget(math.inf, 1e-6), fedsec.Threat(colluders=0)
    return fedsec.simulate(tables, schema, budget=budget, threat=threat, seed=seed, masking=masking)


def federate(example: causal.Example, parties: int, seed: int) -> fedsec.Federation:
    """The example's rows among parties of random sizes, with real masks."""
    tables = fedsec.data.partition(example.frame, parties, how="uneven", seed=seed)
    return simulate(tables, example.schema, seed)


def generated(variables: int, *, rows: int, seed: int) -> causal.Example:
    """A binary network with up to 3 parents a variable and a mean degree of 2.

    Each parent moves its child's log-odds by 1 to 2 either way from their mean.
    """
    rng, network = np.random.default_rng(seed), {}
    for child in range(variables):
        count = min(child, rng.choice(4, p=[0.35, 0.38, 0.19, 0.08]))
        logits = rng.normal(0, 0.25, 1)
        for effect in rng.uniform(1, 2, count) * rng.choice([-1, 1], count):
            logits = np.add.outer(logits, [-effect, effect]).ravel()
        chance = 1 / (1 + np.exp(-logits))
        parents = [f"X{parent}" for parent in rng.choice(child, count, replace=False)]
        network[f"X{child}"] = Node(["no", "yes"], parents, np.stack([1 - chance, chance]))
    return sample(network, rows, rng)


def warm_up() -> None:
    """Load the compiled kernels, so that no timing includes that."""
    causal.learn(federate(generated(5, rows=500, seed=0), 2, 0), epsilon=math.inf)
