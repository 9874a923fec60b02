"""Run the notebooks as a user would: from an installed wheel, in an empty folder, offline.

This takes minutes, so the file's name keeps it out of `make test`. `make test-notebooks` runs it.
"""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
CELL_SECONDS = 180

# The line on stderr fails the notebook even if a library catches the error.
OFFLINE = """
import sys

def _refuse_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print("used the network:", event, arguments, file=sys.stderr)
        raise OSError("a notebook must work offline")

sys.addaudithook(_refuse_network)
"""

# Every module, since the editable install would supply any that the wheel lacks.
FROM_THE_WHEEL = """
import sys, fedsec

for _name, _module in list(sys.modules.items()):
    if _name.partition(".")[0] == "fedsec":
        assert _module.__file__.startswith({site!r}), f"not from the wheel: {{_module.__file__}}"
"""


def python(*arguments, cwd):
    subprocess.run([sys.executable, *arguments], cwd=cwd, check=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the wheel installed, and nothing else."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    ignored = shutil.ignore_patterns("__pycache__")
    for folder in ("fedsec", "accounting", "protocols"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=ignored)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    python("-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check", cwd=source)
    (wheel,) = (source / "dist").glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel, cwd=source)
    # On a new machine, matplotlib announces on stderr that it is building its font cache.
    python("-c", "import matplotlib.font_manager", cwd=source)
    return site


@pytest.fixture
def execute(site, tmp_path, tmp_path_factory):
    """Runs cells in a new kernel, and fails on an error or on anything written to stderr."""

    def run(cells, *, path=site):
        environment = os.environ | {
            "PYTHONPATH": str(path),
            "IPYTHONDIR": str(tmp_path_factory.mktemp("ipython")),
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        }
        check = FROM_THE_WHEEL.format(site=str(site))
        notebook = new_notebook(cells=[new_code_cell(OFFLINE), *cells, new_code_cell(check)])
        client = NotebookClient(notebook, kernel_name="python3", timeout=CELL_SECONDS)
        client.execute(cwd=str(tmp_path), env=environment)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        stderr = "".join(output.text for output in outputs if output.get("name") == "stderr")
        assert not stderr, stderr
        return outputs

    return run


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_draws_and_leaves_no_files(execute, tmp_path, path):
    outputs = execute(nbformat.read(path, as_version=4).cells)
    assert any("image/png" in output.get("data", {}) for output in outputs)
    # Hypothesis, which check_sensitivity runs, keeps a cache in the current folder.
    assert {file.name for file in tmp_path.iterdir()} <= {".hypothesis"}


def test_a_warning_fails_a_notebook(execute):
    with pytest.raises(AssertionError, match="look out"):
        execute([new_code_cell("import warnings; warnings.warn('look out')")])


def test_a_connection_fails_a_notebook(execute):
    with socket.create_server(("127.0.0.1", 0)) as server:
        cell = new_code_cell(f"import socket; socket.create_connection({server.getsockname()})")
        with pytest.raises(CellExecutionError, match="must work offline"):
            execute([cell])


def test_the_checkout_cannot_stand_in_for_the_wheel(execute):
    with pytest.raises(CellExecutionError, match="AssertionError.*not from the wheel"):
        execute([], path=ROOT)
