"""A small table with a known law, and federations that hold it."""

import math

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import fedsec

SCHEMA = fedsec.Schema(
    {
        "income": fedsec.Numeric(0, 1e6, nullable=True),
        "age": fedsec.Numeric(18, 90, integer=True),
        "town": fedsec.Categorical(["a", "$b$", "c", "unused"], nullable=True),
        "junk": fedsec.Numeric(0, 1),
        "y": fedsec.Categorical(["yes", "no"]),
    }
)


def people(rows, seed=0):
    """`truth` is the probability of "no", which is the second class."""
    rng = np.random.default_rng(seed)
    log_income, age = rng.normal(size=rows), rng.integers(18, 91, rows)
    town, missing = rng.integers(4, size=rows), rng.random(rows) < 0.1
    margin = np.where(missing, 2, 1.5 * log_income) + (age - 54) / 25 + (town == 1) * 1.5 - 2
    truth = 1 / (1 + np.exp(-margin))
    return pd.DataFrame(
        {
            "income": np.where(missing, np.nan, 1000 * np.exp(log_income)),
            "age": age,
            "town": np.array(["a", "$b$", "c", None], object)[town],
            "junk": rng.random(rows),
            "y": np.where(rng.random(rows) < truth, "no", "yes"),
            "truth": truth,
        }
    )


def federation(frame, schema=SCHEMA, budget=None):
    tables = frame if isinstance(frame, list) else [frame[::2], frame[1::2]]
    budget, threat = budget or fedsec.Budget(math.inf, 1e-6), fedsec.Threat(colluders=0)
    return fedsec.simulate(tables, schema, budget=budget, threat=threat, seed=0, masking=False)


def auc(model, frame):
    return roc_auc_score(frame[model.label] == model.classes[1], model.predict_proba(frame)[:, 1])
