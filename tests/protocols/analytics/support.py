"""Small federations for the tests of statistics."""

import math

import numpy as np
import pandas as pd

import fedsec
from fedsec import Categorical, Numeric

INF = math.inf
BUDGETS = {
    "gaussian": fedsec.Budget(1000, 1e-6),
    "polya": fedsec.Budget(1000, 0),
    "gaussian-replace": fedsec.Budget(1000, 1e-6, neighbours="replace"),
    "polya-replace": fedsec.Budget(1000, 0, neighbours="replace"),
}
UNLIMITED = fedsec.Budget(INF, 1e-6)

SCHEMA = fedsec.Schema(
    {
        "visits": Numeric(0, 80, integer=True),
        "income": Numeric(0, 1e8, nullable=True),
        "change": Numeric(-5, 12),
        "debt": Numeric(-40, -1),
        "children": Numeric(0, 3, integer=True, nullable=True),
        "region": Categorical(["north", "south", "$x^$"], nullable=True),
        "insured": Categorical([False, True]),
    }
)


def people(rows=1500):
    rng = np.random.default_rng(0)
    shock = rng.normal(size=rows)

    def some_missing(values):
        return pd.Series(values).mask(rng.random(rows) < 0.15)

    return pd.DataFrame(
        {
            "visits": rng.negative_binomial(0.7, 0.2, rows).clip(0, 80),
            "income": some_missing(np.exp(9 + shock)),
            "change": (2 * shock + rng.normal(size=rows)).clip(-5, 12),
            "debt": (-15 - 3 * shock + 6 * rng.normal(size=rows)).clip(-40, -1),
            "children": some_missing(rng.integers(0, 4, rows)),
            "region": some_missing(rng.choice(["north", "south", "$x^$"], rows)),
            "insured": rng.random(rows) < 0.6,
        }
    )


def federation(frame, schema=SCHEMA, budget=UNLIMITED, *, parties=3, colluders=0, **options):
    tables = [frame.iloc[party::parties] for party in range(parties)]
    options = {"seed": 1, "masking": False, **options}
    threat = fedsec.Threat(colluders=colluders)
    return fedsec.simulate(tables, schema, budget=budget, threat=threat, **options)


def repeated(frame, columns, budget, trials, **options):
    """`trials` copies of the rows, so that `by="trial"` repeats a statistic with fresh noise."""
    copies = frame.loc[np.tile(frame.index, trials)].reset_index(drop=True)
    copies["trial"] = np.repeat(np.arange(trials), len(frame))
    schema = fedsec.Schema({**columns, "trial": Numeric(0, trials - 1, integer=True)})
    return federation(copies, schema, budget, **options)
