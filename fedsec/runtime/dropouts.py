"""Losing parties on purpose, to see what a federation does about it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from fedsec.accounting import Ledger
from fedsec.errors import InvalidArgument
from fedsec.federation import Federation
from fedsec.federation.transport import MASK_STEP, Reply, Transport
from fedsec.secagg import steps


@dataclass
class _Lossy:
    inner: Transport
    parties: set[int]
    step: str

    def exchange(self, requests: Iterable[tuple[int, bytes]], step: str) -> Iterator[Reply]:
        undelivered: list[int] = []

        def delivered() -> Iterator[tuple[int, bytes]]:
            for party, message in requests:
                if step == self.step and party in self.parties:
                    undelivered.append(party)
                else:
                    yield party, message

        yield from self.inner.exchange(delivered(), step)
        yield from (Reply((party,), None, "dropped on purpose") for party in undelivered)

    def ledgers(self) -> Mapping[str, Ledger]:
        return self.inner.ledgers()

    def close(self) -> None:
        self.inner.close()


@contextmanager
def dropping(fed: Federation, names: Iterable[str], *, step: str = MASK_STEP) -> Iterator[None]:
    """Within the block, the named parties vanish from every round just before `step`.

    The steps are those of `fedsec.secagg.steps(fed.threat)`.
    """
    from fedsec.runtime.weakened import UNMASKED  # late, so that no networked party loads it

    wanted = {names} if isinstance(names, str) else set(names)
    if unknown := wanted.difference(fed.roster.names):
        raise InvalidArgument(f"There is no party {unknown.pop()!r}. See `.parties`.")
    known = (MASK_STEP,) if UNMASKED in fed.transcript.opening.modes else steps(fed.threat)
    if step not in known:
        raise InvalidArgument(f"A round here has no step {step!r}. Choose from {known}.")
    inner = fed.server.transport
    fed.server.transport = _Lossy(inner, set(map(fed.roster.names.index, wanted)), step)
    try:
        yield
    finally:
        fed.server.transport = inner
