"""How a party shows its ledger to the server, if its owner agrees.

A ledger holds questions, prices and times, and nothing that depends on rows. The server asks for
the entries that it lacks, and verifies that they continue those that it has.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from fedsec import codec
from fedsec.accounting import Charge, Entry, Ledger
from fedsec.accounting.chain import Chain, Seal
from fedsec.errors import FormatError, LedgerError, ProtocolError
from fedsec.federation.transport import Reply
from fedsec.runtime.network.wire import printable

MAX_LEDGER_BYTES = 2**26

Exchange = Callable[[list[tuple[int, bytes]]], Iterable[Reply]]


class Shown(Struct, frozen=True, tag="shown"):
    seal: Seal
    entries: tuple[Entry, ...]


class Withheld(Struct, frozen=True, tag="withheld"):
    reason: Annotated[str, Meta(max_length=200)]


def show(ledger: Ledger | None, question: bytes) -> bytes:
    """A party's answer: its entries from the position that is asked for. None keeps them back."""
    start: int = codec.decode(question, Annotated[int, Meta(ge=0)])
    if ledger is None:
        return codec.encode(Withheld("its owner does not share it"))
    try:
        entries = ledger.entries
    except (LedgerError, FormatError):
        return codec.encode(Withheld("it is missing or altered"))
    genesis = Chain(ledger.party, ledger.budget).genesis
    head = entries[-1].hash if entries else genesis
    seal = Seal(ledger.party, ledger.budget, genesis, len(entries), head)
    answer = codec.encode(Shown(seal, entries[start:]))
    return answer if len(answer) <= MAX_LEDGER_BYTES else codec.encode(Withheld("it is too long"))


class LedgerCopy(Ledger):
    """A remote party's ledger, as it stood when `fed.ledgers` was last read."""

    __slots__ = ()

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def charge(self, charge: Charge) -> None:
        raise LedgerError("This is a read-only copy. Only its party can charge a ledger.")


class LedgerCopies:
    """What the server has seen of each party's ledger."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._chains: dict[int, Chain] = {}

    def update(self, exchange: Exchange) -> tuple[dict[str, Ledger], dict[str, str]]:
        """Ask everyone. Returns the copies, and why the rest did not come, both by name.

        Raises:
            LedgerError: a ledger does not continue what its party showed before.
        """
        known = {party: len(chain.entries) for party, chain in self._chains.items()}
        asked = [(party, codec.encode(known.get(party, 0))) for party in range(len(self._names))]
        copies: dict[str, Ledger] = {}
        withheld: dict[str, str] = {}
        for (party,), message, reason in sorted(exchange(asked)):
            try:
                if message is None:
                    raise ProtocolError(reason)
                copies[self._names[party]] = LedgerCopy(self._extend(party, message))
            except ProtocolError as error:
                withheld[self._names[party]] = printable(error)
        return copies, withheld

    def _extend(self, party: int, message: bytes) -> Chain:
        name = self._names[party]
        answer: Shown | Withheld = codec.decode(message, Shown | Withheld)
        if isinstance(answer, Withheld):
            raise ProtocolError(answer.reason)
        for charge in (entry.charge for entry in answer.entries):
            texts = charge.description, charge.unit, *charge.kinds, *charge.modes
            if not "".join(texts).isprintable():
                raise ProtocolError("an entry holds control characters")
        if not (party in self._chains and self._chains[party].entries):
            self._chains[party] = Chain(name, answer.seal.budget)  # until then, it may change
        self._chains[party].restore(answer.entries, answer.seal, f"of {name}")
        return self._chains[party]
