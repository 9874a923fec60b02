"""The errors and warnings of fedsec.

A message names the cause and the fix. Only `DataError` and `DataWarning`, which are shown to a
file's owner and never sent, may quote a cell.
"""

from __future__ import annotations

from collections.abc import Mapping


class FedsecError(Exception):
    """The base of every error that fedsec raises."""


class InvalidArgument(FedsecError, ValueError):
    """The caller asked for something that has no meaning, or that this budget cannot serve."""


class LimitExceeded(InvalidArgument):
    """A size is past one of the stated limits."""


class SchemaError(InvalidArgument):
    """A schema is malformed, or a call names a column or category that it lacks."""


class DataError(FedsecError, ValueError):
    """A party's file or frame does not fit the schema."""


class FormatError(FedsecError, ValueError):
    """A stored file is missing, damaged, of another kind, or from a newer release."""


class LedgerError(FedsecError):
    """A ledger is missing, altered, or cannot be written."""


class ProtocolError(FedsecError):
    """A peer sent something that the protocol does not allow."""


class RoundAborted(FedsecError):
    """A round ended without a sum. Charges already made stay on the ledgers.

    Attributes:
        parties: the names of the parties that were lost, or that refused.
        charged: what the enclosing plan has cost each party, as epsilon. A party that may have
            been charged before it was lost is counted.
    """

    def __init__(
        self, message: str, parties: tuple[str, ...] = (), charged: Mapping[str, float] = {}
    ) -> None:
        super().__init__(message)
        self.parties = parties
        self.charged = dict(charged)


class Refused(RoundAborted):
    """A party declined a plan or a round, and said why."""


class BudgetExceeded(Refused):
    """The cost does not fit in what is left of a budget or a plan."""


class FedsecWarning(UserWarning):
    """The base of every warning that fedsec gives."""


class DataWarning(FedsecWarning):
    """Values were clamped, or rows set aside, as a party's file was loaded."""
