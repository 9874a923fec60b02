import pytest

from tests.cli.support import Shell, write_sites


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    return Shell(capsys)


@pytest.fixture
def sites(shell, tmp_path):
    """The command, in a federation of three files with the default budget."""
    write_sites(tmp_path)
    shell.ok("init")
    return shell


@pytest.fixture
def exact(shell, tmp_path):
    """The same with no limit, so that `--epsilon inf` gives answers that can be compared."""
    write_sites(tmp_path)
    shell.ok("init --epsilon inf")
    return shell
