"""Small tables and federations, and a model's joint table by brute force."""

import itertools
import math

import numpy as np
import pandas as pd

import fedsec
from fedsec import Categorical, Numeric, Schema

METHODS = ["probe", "flaim", "flaim-naive", "distaim"]

SCHEMA = Schema(
    {
        "age": Numeric(0, 99, integer=True),
        "pay": Numeric(0, 1e6, nullable=True),
        "job": Categorical(["none", "=cook", "$x$"], nullable=True),
        "wed": Categorical([False, True]),
    }
)


def people(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(0, 80, rows)
    job = np.where(age < 16, "none", rng.choice(["none", "=cook", "$x$"], rows)).astype(object)
    pay = np.where(job == "none", 0, rng.lognormal(8, 0.5, rows))
    job[rng.random(rows) < 0.05] = None
    pay[rng.random(rows) < 0.1] = np.nan
    wed = (age >= 18) & (rng.random(rows) < 0.6)
    return pd.DataFrame({"age": age, "pay": pay, "job": job, "wed": wed})


def federation(frame, schema=SCHEMA, *, parties=3, epsilon=1000, delta=1e-6, seed=0, **options):
    tables = frame if isinstance(frame, list) else [frame[i::parties] for i in range(parties)]
    options = {
        "budget": fedsec.Budget(epsilon, delta) if epsilon < math.inf else fedsec.Budget(epsilon),
        "threat": fedsec.Threat(colluders=0),
        "masking": False,
    } | options
    return fedsec.simulate(tables, schema, seed=seed, **options)


def categorical(**sizes):
    return Schema({name: Categorical(range(size)) for name, size in sizes.items()})


def joint(domain, factors):
    """The normalised product, cell by cell, with none of the model's own index arithmetic."""
    table = np.ones([len(ladder[-1]) for ladder in domain.ladders])
    for cells in itertools.product(*map(range, table.shape)):
        for scope, values in factors:
            groups = tuple(domain.ladders[c][level][cells[c]] for c, level in scope)
            table[cells] *= values.reshape(domain.shape(scope))[groups]
    return table / table.sum()


def summed(domain, table, scope):
    result = np.zeros(domain.shape(scope))
    for cells in itertools.product(*map(range, table.shape)):
        result[tuple(domain.ladders[c][level][cells[c]] for c, level in scope)] += table[cells]
    return result.ravel()
