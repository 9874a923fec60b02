import math

import numpy as np
import pandas as pd
from scipy.special import expit

import fedsec

SCHEMA = fedsec.Schema(
    {
        "score": fedsec.Numeric(0, 1, nullable=True),
        "y": fedsec.Categorical([0, 1], nullable=True),
        "site": fedsec.Categorical(["a", "$b$", "unused"]),
    }
)
EXACT = fedsec.Budget(math.inf)
GAUSSIAN = fedsec.Budget(1e5, 1e-6)
PURE = fedsec.Budget(1e5)
LOCAL = fedsec.Budget(1e5, neighbours="replace")

SHAPES = {
    "smooth": lambda x: expit(1.2 * x),
    "bunched": lambda x: 0.62 + 1e-4 * expit(x),
    "saturated": lambda x: expit(8 * x),
    "tied": lambda x: np.round(expit(1.2 * x) * 4) / 4,
}


def rows(size=4000, shape="smooth", *, rate=0.5, gap=1.2, seed=0):
    """With the defaults, the score is the true probability and the AUC is near 0.8."""
    rng = np.random.default_rng(seed)
    y = (rng.random(size) < rate).astype(int)
    score = SHAPES[shape](rng.normal(gap * (y - 0.5)))
    return pd.DataFrame({"score": score, "y": y, "site": rng.choice(["a", "$b$"], size)})


def federation(frame, budget=EXACT, schema=SCHEMA, *, seed=0, masking=False):
    return fedsec.simulate(
        [frame[::2], frame[1::2]],
        schema,
        budget=budget,
        threat=fedsec.Threat(colluders=0),
        seed=seed,
        masking=masking,
    )


def covers(metric, truth):
    low, high = metric.interval()
    return low - 1e-9 <= truth <= high + 1e-9


def calibration_error(frame):
    bins = np.minimum((frame.score * 10).astype(int), 9)
    return (frame.y - frame.score).groupby(bins).sum().abs().sum() / len(frame)
