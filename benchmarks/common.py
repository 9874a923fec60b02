"""Where benchmarks find data and leave results, and how they measure."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_HERE = Path(__file__).parent


def data_file(name: str) -> Path:
    """A public data set that is not shipped, under `$FEDSEC_DATA` or `benchmarks/data`."""
    path = Path(os.environ.get("FEDSEC_DATA", _HERE / "data"), name)
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing. docs/benchmarks.md says where to get it.")
    return path


def result_file(name: str) -> Path:
    """Where to write a table or a plot."""
    folder = _HERE / "results"
    folder.mkdir(exist_ok=True)
    return folder / name


def cpu_seconds(work: Callable[[], T]) -> tuple[float, T]:
    """The CPU time that `work` takes in this process, and what it returns."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of a peer's own environment, which is built on first use."""
    folder = _HERE.parent / f".venv-{name}"
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements], check=True
        )
        stamp.touch()
    return python
