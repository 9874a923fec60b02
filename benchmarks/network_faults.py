"""1,000 rounds among 7 party processes that may lose 2, with up to 3 random faults in each.

python -m benchmarks.network_faults

It fails if a sum is wrong or short of noise, if a round aborts without cause, or if a charge is
missing, doubled or unreported.
"""

from __future__ import annotations

import argparse
import math
import time
from collections import Counter

import numpy as np
from numpy.typing import NDArray

import fedsec
from benchmarks.network import frames, histogram, temporary_sites
from benchmarks.network_sites import Sites
from fedsec import codec
from fedsec.federation import messages
from fedsec.secagg import steps, unpack_cohort

_PARTIES, _CELLS, _RHO = 7, 20, 0.005
_THREAT = fedsec.Threat(dropouts=2)
_CHANCES = {"kill": 0.12, "kill late": 0.12, "stall": 0.03, "cut": 0.4, "twice": 0.28, "disk": 0.05}


def _order_faults(sites: Sites, rng: np.random.Generator) -> dict[str, str]:
    victims = rng.choice(sites.names, rng.choice(4, p=[0.1, 0.35, 0.3, 0.25]), replace=False)
    faults = {str(name): str(rng.choice([*_CHANCES], p=[*_CHANCES.values()])) for name in victims}
    for name, fault in faults.items():
        step = "mask" if fault == "disk" else rng.choice(["plan", *steps(_THREAT), "seal"])
        sites.order(name, fault, str(step))
    return faults


def _check_abort(error: fedsec.RoundAborted, faults: dict[str, str]) -> None:
    blamed = [faults.get(name) for name in error.parties]
    assert error.parties[0] in str(error), error
    if isinstance(error, fedsec.Refused):
        assert set(blamed) == {"disk"}, (error, faults)
    else:
        assert len(blamed) > _THREAT.dropouts and not {None, "twice"} & {*blamed}, (error, faults)


def _check_charges(sites: Sites, fed: fedsec.Federation, reported: set[tuple[str, int]]) -> int:
    """Compare the ledgers on disk with what was sent and reported. Returns the vectors sent."""
    paid = Counter(
        (name, entry.charge.round) for name in sites.names for entry in sites.ledger(name).entries
    )
    vectors = {
        (message.party, message.round)
        for message in fed.transcript.view
        if message.step == "mask"
        and message.received
        and isinstance(codec.decode(message.received, messages.ToServer), messages.Payload)
    }
    assert max(paid.values()) == 1, "a party paid twice for one round"
    assert vectors <= paid.keys(), "a vector was sent without a charge"
    assert paid.keys() <= reported, "a charge went unreported"
    return len(vectors)


def _check_sums(
    fed: fedsec.Federation, releases: list[fedsec.Release], truths: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Each entry's error against the survivors' true counts, in its stated deviations."""
    survivors = [unpack_cohort(record.survivors, _PARTIES) for record in fed.transcript.releases]
    scores = np.array(
        [
            (release.value - truths[list(parties)].sum(axis=0)) / release.stderr
            for release, parties in zip(releases, survivors, strict=True)
        ]
    )
    assert min(release.variance for release in releases) >= 1 / (2 * _RHO), "too little noise"
    assert abs(scores).max() < 6, "a sum was wrong"
    assert abs(scores.var() - 1) < 5 * math.sqrt(2 / scores.size), "the noise is not as stated"
    return scores


def run(rounds: int, timeout: float) -> None:
    """Ask `rounds` times, and bring every party back after each."""
    rng = np.random.default_rng(0)
    # Large and unequal, so that a sum over the wrong parties is many deviations out.
    tables = [rows[: 2000 + 1000 * index] for index, rows in enumerate(frames(_PARTIES, 8000))]
    truths = np.array([np.histogram(table["x"], _CELLS, (0, 1))[0] for table in tables])
    ordered: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    reported: set[tuple[str, int]] = set()
    releases: list[fedsec.Release] = []
    numbers, slowest = [0], 0.0

    with temporary_sites(tables, _THREAT) as sites:
        text = sites.config.read_text()
        sites.config.write_text(text.replace("timeout = 60.0", f"timeout = {timeout}"))
        sites.start()
        with sites.connect(record_view=True) as fed:
            fed.server.watchers.append(lambda header: numbers.append(header.round))
            for _ in range(rounds):
                sites.recover(fed)
                faults = _order_faults(sites, rng)
                ordered.update(faults.values())
                start = time.perf_counter()
                try:
                    releases.append(fed.sum(histogram(_CELLS), rho=_RHO))
                except fedsec.RoundAborted as error:
                    _check_abort(error, faults)
                    outcomes[type(error).__name__] += 1
                    reported |= {(name, numbers[-1]) for name in error.charged}
                else:
                    outcomes[f"sum of {releases[-1].survivors}"] += 1
                    reported |= {(name, numbers[-1]) for name in sites.names}
                slowest = max(slowest, time.perf_counter() - start)
            sites.recover(fed)
        vectors, scores = _check_charges(sites, fed, reported), _check_sums(fed, releases, truths)

    print(f"Faults ordered: {dict(ordered)}\nOutcomes: {dict(sorted(outcomes.items()))}")
    print(f"Masked vectors received: {vectors:,}, each charged exactly once")
    print(f"Errors in deviations: variance {scores.var():.3f}, largest {abs(scores).max():.1f}")
    print(f"Slowest call: {slowest:.1f} s, with a timeout of {timeout:g} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--timeout", type=float, default=5.0, help="seconds for a party's answer")
    arguments = parser.parse_args()
    run(arguments.rounds, arguments.timeout)


if __name__ == "__main__":
    main()
