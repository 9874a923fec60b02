"""Two exact sums over cohorts that differ by one party give that party away.

Masks hide who added what to one sum, and nothing more. By default everyone is in every round, and
no sum is exact. Where cohorts are allowed, each sum's fresh noise hides the rows in the difference.
"""

import numpy as np
import pandas as pd

import fedsec
from fedsec.protocols import analytics

SCHEMA = fedsec.Schema({"diagnosis": fedsec.Categorical(["flu", "asthma", "rare"])})
TABLES = {
    name: pd.DataFrame({"diagnosis": ["flu"] * flu + ["asthma"] * 9 + ["rare"] * rare})
    for name, flu, rare in [("north", 40, 0), ("south", 55, 2), ("east", 31, 0), ("village", 6, 1)]
}
TRUTH = np.array([6, 9, 1])


def difference(fed: fedsec.Federation, epsilon: float) -> np.ndarray:
    """The counts of everyone, less those of everyone but the village."""
    with_it, without = (
        np.asarray(analytics.histogram(cohort, "diagnosis", epsilon=epsilon).counts)
        for cohort in (fed, fed.cohort(["north", "south", "east"]))
    )
    return with_it - without


def main(seed: int | None = None) -> tuple[np.ndarray, str, np.ndarray]:
    """The difference when exact, the refusal by default, and the difference under noise."""
    cohorts, budget = fedsec.Threat(min_cohort=3), fedsec.Budget(1, 1e-6)
    weak = fedsec.simulate(TABLES, SCHEMA, budget=fedsec.Budget(np.inf), threat=cohorts)
    exact = difference(weak, np.inf)
    print(f"The village holds {TRUTH}. The difference of two exact, masked sums is {exact}.")

    refusal = ""
    try:
        difference(fedsec.simulate(TABLES, SCHEMA, budget=budget), 0.5)
    except fedsec.FedsecError as error:
        refusal = str(error)
    print(f"With fedsec's defaults: {refusal}")

    fed = fedsec.simulate(TABLES, SCHEMA, budget=budget, threat=cohorts, seed=seed)
    noisy = difference(fed, 0.5)
    print(f"With cohorts allowed, noise still covers the one rare case: {noisy.round()}")
    return exact, refusal, noisy


if __name__ == "__main__":
    main()
