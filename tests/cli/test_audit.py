import shutil
from pathlib import Path

import pytest

from fedsec.cli import ExitCode


@pytest.fixture
def asked(sites):
    sites.ok("stats count --epsilon 0.1")
    shutil.copy("ledgers/north.sqlite", "north.old")
    sites.ok("stats count --epsilon 0.2")
    return sites


def test_stored_runs_verify_without_the_data_and_get_a_report(asked):
    for table in Path().glob("*.csv"):
        table.unlink()
    found = asked.ok("audit")
    assert (found["ok"], found["faults"], found["cautions"]) == (True, [], [])
    page = Path("audit.html").read_text(encoding="utf-8")
    assert "The records are consistent" in page and "draft schema" in page
    assert "2 released sums in 2 runs" in asked("audit").out


def test_one_run_verifies_against_exported_ledgers(asked):
    asked.ok("ledger --out copy.json")
    first = min(Path("transcripts").iterdir())
    found = asked.ok("audit --out one.html --transcript", first, *Path().glob("copy-*.json"))
    assert found["ok"] and "transcripts were not given" in found["cautions"][0]
    assert Path("one.html").exists()


def test_a_rolled_back_ledger_fails_and_the_report_says_so(asked):
    shutil.copy("north.old", "ledgers/north.sqlite")
    outcome = asked("audit --json")
    assert outcome.code == ExitCode.AUDIT and "north" in outcome.json["faults"][0]
    assert "The audit failed" in Path("audit.html").read_text(encoding="utf-8")


def test_a_damaged_transcript_is_an_error_that_names_it(asked):
    run = max(Path("transcripts").iterdir())
    run.write_bytes(run.read_bytes()[:-50])
    outcome = asked("audit")
    assert outcome.code == ExitCode.FILES and "damaged" in outcome.err and not outcome.out


def test_mistakes_are_named(sites):
    assert "no run yet" in sites("audit").err
    assert "End it in .html" in sites("audit --out north.csv").err
