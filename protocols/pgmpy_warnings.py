"""Importing pgmpy without its noise."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["quiet_pgmpy"]


@contextmanager
def quiet_pgmpy() -> Iterator[None]:
    """Hide what pgmpy says of progress bars and of its own future, on which no user can act."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        warnings.simplefilter("ignore", FutureWarning)
        yield
