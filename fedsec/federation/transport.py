"""How bytes reach parties, as far as the server needs to know."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from fedsec.accounting import Ledger

MASK_STEP = "mask"


class Reply(NamedTuple):
    """An answer, or with `message=None` its absence and the `reason`.

    A reply stands for several parties only in the step `MASK_STEP`, where a transport may add
    masked vectors on the way with `fedsec.secagg.combine_masked`.
    """

    parties: tuple[int, ...]
    message: bytes | None
    reason: str = ""


class Transport(Protocol):
    """Carries messages to parties, which it knows by their positions on the roster."""

    def exchange(self, requests: Iterable[tuple[int, bytes]], step: str) -> Iterable[Reply]:
        """Deliver at most one message to each party, and account for each in bounded time."""

    def ledgers(self) -> Mapping[str, Ledger]:
        """Each party's ledger by name, as far as it can be seen from here."""

    def close(self) -> None:
        """Let go of connections and files."""
