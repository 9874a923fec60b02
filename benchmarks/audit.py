"""Empirical lower bounds on epsilon.

python -m benchmarks.audit targets      a count: correct, pure, and with a quarter of its noise
python -m benchmarks.audit protocols    every protocol of the threat-model suite, at epsilon 1,
                                        as it is and with a quarter of its noise
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

import fedsec
from benchmarks.common import cpu_seconds, result_file
from fedsec import audit
from fedsec.accounting import PolyaSum
from fedsec.audit.sensitivity import evaluate
from fedsec.data import Table
from fedsec.federation import party
from fedsec.federation.registry import decode_query
from fedsec.federation.views import select
from fedsec.protocols import analytics
from tests.threat_model import small
from tests.threat_model.case import Protocol

ROWS = 80
# At a small delta Gaussian noise spends its epsilon on outputs too rare for a few hundred trials.
DELTA = 0.01
# Far from the other rows in every column, and with the score that is most wrong for its label.
OUTLIER = {"x": 100.0, "score": 1.0, "group": "c", "y": 0}
ORDINARY = {"x": 0.0, "score": 0.0, "group": "a", "y": 1}


def worlds(neighbours: str) -> list[list[pd.DataFrame]]:
    """Two parties' tables, without the outlier and with it."""
    first, second = small.frames(ROWS // 2, ROWS // 2)
    without = pd.concat([second, pd.DataFrame([ORDINARY])]) if neighbours == "replace" else second
    return [[first, without], [first, pd.concat([second, pd.DataFrame([OUTLIER])])]]


@contextmanager
def quarter_of_the_noise() -> Iterator[None]:
    share = party.noise_share

    def quartered(noise: Any, *rest: Any) -> NDArray[np.int64]:
        if isinstance(noise, PolyaSum):
            return share(replace(noise, scale=noise.scale / 4), *rest)
        return share(replace(noise, sigma=noise.sigma // 4), *rest)

    with mock.patch.object(party, "noise_share", quartered):
        yield


def targets(trials: int) -> None:
    for name, delta, setting in [
        ("gaussian", 1e-6, nullcontext()),
        ("pure", 0, nullcontext()),
        ("quarter", 1e-6, quarter_of_the_noise()),
    ]:
        run = partial(
            audit.empirical_epsilon,
            lambda fed: analytics.count(fed, epsilon=1).value,
            *worlds("add-remove"),
            small.SCHEMA,
            budget=fedsec.Budget(1, delta),
            trials=trials,
            seed=0,
        )
        with setting:
            seconds, found = cpu_seconds(run)
        print(f"| {name} | {found.lower_bound:.3f} | {seconds:.0f} s |", flush=True)
        found.plot().figure.savefig(result_file(f"audit-{name}.png"), dpi=110)


class Distinguisher:
    """The log-likelihood ratio of all released sums, for an attacker who knows both worlds.

    No function of the result tells more. A local mechanism's sum is compared
    with one draw for each world. `used` is the largest share of its charge that the outlier used in
    any trial, on sums without a local mechanism.
    """

    def __init__(self, protocol: Protocol) -> None:
        self.protocol, self.used = protocol, 0.0
        self.worlds = [
            [Table.from_frame(frame, small.SCHEMA) for frame in world]
            for world in worlds(protocol.budget.neighbours)
        ]

    def __call__(self, fed: fedsec.Federation) -> float:
        self.protocol.run(fed, 1)
        ratio = used = 0.0
        for release in fed.transcript.releases:
            header = release.header
            for part, total in zip(header.parts, release.totals(), strict=True):
                query = decode_query(part.query)
                answer = partial(evaluate, query, neighbours=header.neighbours)
                without, with_it = (
                    total - part.scale * sum(answer(select(t, header.view)) for t in world) + 0.0
                    for world in self.worlds
                )
                if part.noise is None or query.layout(fed.schema).local:
                    spread = part.noise.share_variance * part.noise.shares if part.noise else 0
                    ratio += (without**2 - with_it**2).sum() / (2 * (spread + ROWS * part.scale**2))
                elif isinstance(part.noise, PolyaSum):
                    scale = float(part.noise.scale)
                    ratio += (np.abs(without) - np.abs(with_it)).sum() / scale
                    epsilon = np.abs(without - with_it).sum() / scale
                    used += epsilon if fed.budget.kind == "pure" else epsilon**2 / 2
                else:
                    variance = part.noise.share_variance * part.noise.shares
                    ratio += (without**2 - with_it**2).sum() / (2 * variance)
                    used += ((without - with_it) ** 2).sum() / (2 * variance)
        self.used = max(self.used, used / float(fed.ledger.spent or 1))
        return ratio


def measure(protocol: Protocol, trials: int) -> tuple[float, float, float]:
    """The lower bound, the share of the charge used, and the CPU seconds."""
    attacker = Distinguisher(protocol)
    run = partial(
        audit.empirical_epsilon,
        attacker,
        *attacker.worlds,
        small.SCHEMA,
        budget=replace(protocol.budget, delta=DELTA) if protocol.budget.delta else protocol.budget,
        trials=trials,
        seed=0,
    )
    seconds, found = cpu_seconds(run)
    return found.lower_bound, attacker.used, seconds


def protocols(trials: int, only: str) -> None:
    from tests.threat_model.suite import PROTOCOLS

    warnings.simplefilter("ignore", fedsec.FedsecWarning)
    for name, protocol in PROTOCOLS.items():
        if only in name:
            bound, used, seconds = measure(protocol, trials)
            with quarter_of_the_noise():
                broken, _, _ = measure(protocol, trials)
            print(
                f"| {name.replace('-analytics.', '-')} | {bound:.2f} | {broken:.2f} | {used:.3f} "
                f"| {seconds:.0f} s |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["targets", "protocols"])
    parser.add_argument("--trials", type=int, help="a side; by default 20,000, or 400 a protocol")
    parser.add_argument("--only", default="", help="only protocols whose name holds this")
    arguments = parser.parse_args()
    if arguments.experiment == "targets":
        targets(arguments.trials or 20_000)
    else:
        protocols(arguments.trials or 400, arguments.only)


if __name__ == "__main__":
    main()
