"""mbi's side of the comparison of estimators. It runs in mbi's own environment."""

import json
import sys
import time
from pathlib import Path

import numpy as np


def main(question: Path, answer: Path) -> None:
    import jax

    jax.config.update("jax_enable_x64", True)
    import mbi

    asked = json.loads(question.read_text())
    domain = mbi.Domain(list(asked["sizes"]), list(asked["sizes"].values()))
    measurements = [
        mbi.LinearMeasurement(np.array(counts), tuple(names), asked["deviation"])
        for names, counts in asked["tables"]
    ]
    start = time.process_time()
    model = mbi.estimation.MirrorDescent().estimate(domain, measurements, iters=1000)
    tables = [np.asarray(model.project(m.clique).datavector()).tolist() for m in measurements]
    answer.write_text(json.dumps({"seconds": time.process_time() - start, "tables": tables}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
