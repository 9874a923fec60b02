"""The transport for parties that live in the server's own process."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from fedsec.accounting import Ledger
from fedsec.federation.party import Party
from fedsec.federation.transport import Reply


class InProcess:
    """Hands each party its bytes in turn. `parties` are in the roster's order."""

    def __init__(self, parties: Sequence[Party]) -> None:
        self.parties = parties
        self._ledgers = {party.ledger.party: party.ledger for party in parties}

    def exchange(self, requests: Iterable[tuple[int, bytes]], step: str) -> Iterator[Reply]:
        for party, message in requests:
            yield Reply((party,), self.parties[party].handle(message))

    def ledgers(self) -> Mapping[str, Ledger]:
        return MappingProxyType(self._ledgers)

    def close(self) -> None:
        for ledger in self._ledgers.values():
            ledger.close()
