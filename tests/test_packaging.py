import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HEAVY = "dask distributed hypothesis matplotlib numba opendp pandas pgmpy scipy sklearn websockets"


@pytest.mark.parametrize("links", [True, False])
def test_the_wheel_holds_every_source_file(tmp_path, links):
    ignored = shutil.ignore_patterns("__pycache__", *([] if links else ["accounting", "protocols"]))
    for folder in ("fedsec", "accounting", "protocols"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True, ignore=ignored)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path)
    sources = {
        "fedsec/" + path.relative_to(tmp_path).as_posix().removeprefix("fedsec/")
        for path in tmp_path.glob("*/**/*")
        if path.is_file()
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


@pytest.mark.parametrize(
    "start",
    [
        "import fedsec",
        "import runpy, sys, contextlib\n"
        "sys.argv = ['fedsec', '--help']\n"
        "with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):\n"
        "    runpy.run_module('fedsec', run_name='__main__')",
    ],
    ids=["import", "help"],
)
def test_start_up_imports_nothing_heavy(start):
    script = f"{start}\nimport sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert set(loaded.decode().split()) & set(HEAVY.split()) == set()
