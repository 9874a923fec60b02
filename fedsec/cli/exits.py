"""What the command's exit code means."""

from enum import IntEnum

from fedsec import errors


class ExitCode(IntEnum):
    """How a command ended. A fault in fedsec itself gives a traceback and 1."""

    OK = 0
    USAGE = 2
    FILES = 3
    BUDGET = 4
    ABORTED = 5
    LEDGER = 6
    AUDIT = 7
    INTERRUPTED = 130


# The first match wins, so a subclass comes before its base.
_CODES: dict[type[BaseException], ExitCode] = {
    errors.BudgetExceeded: ExitCode.BUDGET,
    errors.RoundAborted: ExitCode.ABORTED,
    errors.ProtocolError: ExitCode.ABORTED,
    errors.LedgerError: ExitCode.LEDGER,
    errors.DataError: ExitCode.FILES,
    errors.FormatError: ExitCode.FILES,
    errors.FedsecError: ExitCode.USAGE,
    OSError: ExitCode.FILES,
    KeyboardInterrupt: ExitCode.INTERRUPTED,
}

EXPECTED = tuple(_CODES)


def exit_code(error: BaseException) -> ExitCode:
    """The code for an error of one of the `EXPECTED` types."""
    return next(code for kind, code in _CODES.items() if isinstance(error, kind))
