"""Reading a stored ledger for an audit, without the power to charge it."""

from __future__ import annotations

from pathlib import Path

from fedsec.accounting.chain import FORMAT, VERSION, Chain, Charge, Entry, altered
from fedsec.accounting.durable import SqliteLedger, is_sqlite
from fedsec.accounting.export import Export
from fedsec.accounting.ledger import Ledger
from fedsec.codec import PathLike, decode_json, load_document
from fedsec.errors import FormatError, LedgerError


class _Copy(Ledger):
    __slots__ = ()

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def charge(self, charge: Charge) -> None:
        raise LedgerError("This is a read-only copy. Charge the ledger from SqliteLedger.open.")


def read_ledger(path: PathLike) -> Ledger:
    """A verified, read-only copy of a ledger, from its SQLite file or its JSON export.

    Raises:
        LedgerError: naming the first entry that was edited, removed or reordered.
        FormatError: if the file is not a ledger, or is from a newer release.
    """
    source = Path(path)
    if is_sqlite(source):
        return _Copy(SqliteLedger.open(source)._chain)
    export = load_document(source, Export, format=FORMAT, version=VERSION)
    entries: list[Entry] = []
    for index, text in enumerate(export.entries):
        try:
            entries.append(decode_json(bytes(text), Entry, source))
        except FormatError:
            raise altered(source, f"entry {index} cannot be read") from None
    chain = Chain(export.seal.party, export.seal.budget)
    chain.restore(entries, export.seal, source)
    return _Copy(chain)
