"""XGBoost and InterpretML's DP-EBM on pooled rows. This runs in an environment of its own.

It reads a JSON job from standard input, and prints the mean test AUC and CPU seconds of each peer.
"""

import json
import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from interpret.privacy import DPExplainableBoostingClassifier
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier


def measure(job: dict[str, Any], epsilon: float | None, split: list[int]) -> tuple[float, float]:
    """XGBoost with its defaults if `epsilon` is None, and else DP-EBM with the public bounds."""
    rows, labels = pd.DataFrame(job["columns"]).astype(float), np.array(job["labels"])
    train, test = split[: job["training rows"]], split[job["training rows"] :]
    if epsilon is None:
        model = XGBClassifier(n_jobs=1)
    else:
        model = DPExplainableBoostingClassifier(
            epsilon=epsilon,
            delta=1 / len(train),
            feature_types=["continuous" if name in job["bounds"] else "nominal" for name in rows],
            privacy_bounds={name: tuple(pair) for name, pair in job["bounds"].items()},
            n_jobs=1,
        )
    start = time.process_time()
    model.fit(rows.iloc[train], labels[train])
    seconds = time.process_time() - start
    return roc_auc_score(labels[test], model.predict_proba(rows.iloc[test])[:, 1]), seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = json.load(sys.stdin)
    for epsilon in job["epsilons"][:2]:  # so that no timing includes loading a library
        measure(job | {"training rows": 1000}, epsilon, job["splits"][0][:2000])
    runs = [
        [measure(job, epsilon, split) for split in job["splits"]] for epsilon in job["epsilons"]
    ]
    print(json.dumps(np.mean(runs, axis=1).tolist()))
