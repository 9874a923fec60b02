"""Writes mbi_answers.json. Run it with a Python that has mbi 2.0.0 (Private-PGM) installed."""

import json
from pathlib import Path

import numpy as np

SIZES = [2, 3, 4, 3, 2]
MEASURED = [(0,), (2,), (0, 1), (1, 2), (2, 3), (0, 3), (0, 1), (2, 3, 4)]  # a cycle and a repeat
ASKED = [*dict.fromkeys(MEASURED), (0, 2), (1, 3, 4)]


def main():
    import jax

    jax.config.update("jax_enable_x64", True)
    import mbi

    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(np.prod(SIZES))).reshape(SIZES) * 2000
    measurements = []
    for columns in MEASURED:
        deviation = float(rng.integers(5, 15))
        counts = truth.sum(tuple(set(range(len(SIZES))) - set(columns))).ravel()
        counts = np.rint(counts + rng.normal(0, deviation, len(counts)))
        measurements.append({"columns": columns, "deviation": deviation, "counts": counts.tolist()})

    def named(columns):
        return tuple(map(str, columns))

    linear = [
        mbi.LinearMeasurement(np.array(m["counts"]), named(m["columns"]), m["deviation"])
        for m in measurements
    ]
    domain = mbi.Domain(named(range(len(SIZES))), SIZES)
    model = mbi.estimation.MirrorDescent().estimate(domain, linear, iters=20_000)
    answers = [
        {"columns": c, "counts": np.asarray(model.project(named(c)).datavector()).round(3).tolist()}
        for c in ASKED
    ]
    known = {"sizes": SIZES, "total": float(model.total), "measurements": measurements}
    text = json.dumps(known | {"answers": answers})
    Path(__file__).with_name("mbi_answers.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
