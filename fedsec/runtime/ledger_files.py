"""Opening the ledger that a configuration names."""

from __future__ import annotations

from pathlib import Path

from fedsec.accounting import Budget, SqliteLedger
from fedsec.errors import FormatError, LedgerError


def open_ledger(
    path: Path, party: str, budget: Budget, kind: type[SqliteLedger] = SqliteLedger
) -> SqliteLedger:
    """A party's ledger. Until its first charge, it follows the budget in the configuration."""
    try:
        ledger = kind.open(path)
    except FormatError as error:
        raise LedgerError(str(error)) from None
    if (ledger.party, ledger.budget) == (party, budget):
        return ledger
    unused = ledger.length == 0
    ledger.close()
    if ledger.party != party:
        raise LedgerError(
            f"{path} is the ledger of {ledger.party}, not of {party}. Check the path."
        )
    if not unused:
        raise LedgerError(
            f"{path} has charges under {ledger.budget}, and a budget is fixed from the first "
            "charge. Put that budget back in the configuration."
        )
    file = path.resolve()  # a link must go on pointing at the one ledger
    file.unlink()
    return kind.create(file, party, budget)
