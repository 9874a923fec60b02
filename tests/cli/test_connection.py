import pytest

from fedsec.cli import ExitCode
from tests.runtime.remote import PRECISE, sites_in


def test_remote_parties_answer_and_keep_their_ledgers(shell, tmp_path):
    with sites_in(tmp_path, parties=2) as sites:
        sites.start()
        outcome = shell(f"stats count --rho {PRECISE} --json --config", sites.config)
    assert outcome.json["value"] == pytest.approx(30, abs=2)
    assert all(name in outcome.err for name in sites.names)

    refused = shell("ledger --config", sites.config)
    assert refused.code == ExitCode.USAGE
    assert "--file" in refused.err
    (ledger,) = (tmp_path / sites.names[0]).rglob("*.sqlite")
    assert shell.ok("ledger --file", ledger)["entries"][0]["cost"] == PRECISE


@pytest.mark.parametrize(
    "line",
    [
        "predict south.csv --model model.json --out north.csv",
        "causal --example asia --rows 50 -e 1 --out north.csv",
        "ledger --file ledgers/south.sqlite --out north.csv",
    ],
)
def test_a_command_that_needs_no_federation_spares_the_files_of_one(sites, tmp_path, line):
    if "model.json" in line:
        sites.ok("boost --label sick --features grade -e 1 --out model.json")
    rows = (tmp_path / "north.csv").read_bytes()
    assert "is a file of the federation" in sites(line).err
    assert (tmp_path / "north.csv").read_bytes() == rows
