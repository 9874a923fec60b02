import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import fedsec
from fedsec.accounting import read_ledger
from fedsec.cli import ExitCode


@pytest.fixture
def spent(sites):
    sites.ok("stats count --epsilon 1")
    sites.ok("stats histogram grade --epsilon 2")
    return sites


def test_it_agrees_with_the_library_and_needs_only_ledgers(spent):
    with fedsec.connect() as federation:
        expected = (
            federation.ledger.epsilon,
            pytest.approx(federation.ledger.remaining_epsilon, 1e-3),
        )
    for file in Path().glob("*.csv"):
        file.unlink()
    Path("schema.toml").unlink()
    shutil.rmtree("keys")
    rows = spent.ok("ledger")["table"]
    assert [(row["spent"], row["available"]) for row in rows] == [expected] * 3
    assert 2 < expected[0] < 3


def test_what_is_shown_as_available_can_be_spent(spent):
    available = spent("ledger north").out.splitlines()[3].split()[-1]
    assert spent(f"stats count --epsilon {float(available) + 0.002}").code == ExitCode.BUDGET
    assert spent(f"stats count --epsilon {available}").code == ExitCode.OK


def test_entries(spent):
    entries = spent.ok("ledger NORTH")["entries"]
    assert [entry["party"] for entry in entries] == ["north"] * 2
    assert [entry["epsilon"] for entry in entries] == pytest.approx([1, 2])
    assert spent("ledger --entries").out.count("Grade") == 3
    assert "'north'" in spent("ledger nort").err


def test_exports(spent):
    spent.ok("ledger --out all.csv --plot spent.svg")
    assert pd.read_csv("all.csv")["epsilon"].tolist() == pytest.approx([1, 2] * 3)
    assert "<svg" in Path("spent.svg").read_text()
    spent.ok("ledger --out all.xlsx")
    assert len(pd.read_excel("all.xlsx")) == 6
    assert len(spent.ok("ledger --out copy.json")["files"]) == 3
    assert read_ledger("copy-east.json").head == read_ledger("ledgers/east.sqlite").head
    assert spent.ok("ledger --file copy-east.json") == spent.ok("ledger east")


def test_an_export_replaces_no_data(sites):
    before = Path("north.csv").read_bytes()
    assert sites("ledger --out north.csv").code == ExitCode.USAGE
    assert sites("ledger --out ledger.doc").code == ExitCode.USAGE
    assert Path("north.csv").read_bytes() == before


def remove_an_entry(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM entries WHERE rowid = (SELECT min(rowid) FROM entries)")


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        remove_an_entry,
        lambda path: path.write_text("spent nothing"),
        lambda path: shutil.copy(path.with_stem("east"), path),
    ],
)
def test_a_faulty_ledger_is_named_and_the_rest_are_shown(spent, damage):
    damage(Path("ledgers/north.sqlite"))
    outcome = spent("ledger --json")
    assert outcome.code == ExitCode.LEDGER
    assert "north.sqlite" in outcome.json["error"]["message"]
    assert [row["party"] for row in outcome.json["table"]] == ["east", "south"]
    assert "north.sqlite" in spent("stats count --epsilon 0.1 --json").json["error"]["message"]


def test_the_budget_follows_the_configuration_until_the_first_charge(sites):
    path = Path("federation.toml")
    path.write_text(path.read_text().replace("epsilon = 8.0", "epsilon = 3.0"))
    assert sites.ok("ledger")["table"][0]["budget"] == 3
    sites.ok("stats count --epsilon 1")
    path.write_text(path.read_text().replace("epsilon = 3.0", "epsilon = 30.0"))
    shown = sites.ok("ledger")
    assert shown["table"][0]["budget"] == 3
    assert "Put that back" in shown["warnings"][0]
