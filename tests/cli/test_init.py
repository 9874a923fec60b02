from pathlib import Path

import pytest

import fedsec
from fedsec.cli import ExitCode
from fedsec.runtime import Configuration
from tests.cli.support import PEOPLE, write_sites


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_every_format_becomes_a_party(shell):
    names = ["a.csv", "b.tsv", "c.csv.gz", "d.parquet", "e.2024.XLSX"]
    for start, name in enumerate(names):
        fedsec.data.write(PEOPLE[start::5], name)
    Path("notes.txt").write_text("not data")
    made = shell.ok("init --epsilon inf")
    assert list(made["parties"]) == ["a", "b", "c", "d", "e.2024"]
    assert list(made["schema"]["columns"]) == list(PEOPLE)
    assert shell.ok("stats count --epsilon inf")["value"] == len(PEOPLE)


def test_the_next_steps_declare_the_draft_public(shell, tmp_path):
    write_sites(tmp_path)
    told = shell("init").out
    assert "draft = false" in told
    assert "fedsec stats count --epsilon 0.1" in told
    assert any("draft" in mode for mode in shell.ok("stats count --epsilon 0.1")["cost"]["modes"])
    schema = Path("schema.toml")
    schema.write_text(schema.read_text().replace("draft = true", "draft = false"))
    assert shell.ok("stats count --epsilon 0.1")["cost"]["modes"] == []


@pytest.mark.parametrize(("files", "colluders"), [(1, 0), (2, 1)])
def test_few_files(shell, files, colluders):
    for start in range(files):
        PEOPLE[start::files].to_csv(f"{start}.csv", index=False)
    assert shell.ok("init")["threat"]["colluders"] == colluders
    assert shell.ok("stats count --epsilon 1")["cost"]["epsilon"] == pytest.approx(1)


def test_options_reach_the_files(shell, tmp_path):
    (tmp_path / "data").mkdir()
    write_sites(tmp_path / "data", PEOPLE.assign(patient=[f"p{row // 2}" for row in range(60)]))
    shell.ok(
        "init data --out study --epsilon 2 --delta 0 --neighbours replace --colluders 0 "
        "--dropouts 1 --person patient --person-rows 2 --person-parties 2"
    )
    with fedsec.connect("study") as federation:
        assert federation.budget == fedsec.Budget(2, 0, neighbours="replace")
        assert federation.threat == fedsec.Threat(colluders=0, dropouts=1)
        assert federation.schema.person == fedsec.Person("patient", max_rows=2, max_parties=2)


@pytest.mark.parametrize(
    ("file", "option"), [("mine.toml", "--schema mine.toml"), ("schema.toml", "")]
)
def test_an_existing_schema_is_used(shell, tmp_path, file, option):
    write_sites(tmp_path)
    schema = fedsec.Schema({"age": fedsec.Numeric(0, 120)})
    schema.save(file)
    assert "draft" not in shell(f"init {option}").out
    assert fedsec.Schema.load("schema.toml") == schema


def test_a_bad_cell_is_named_before_anything_is_written(shell):
    Path("a.csv").write_text("age,x\n30,1\nold,1\n")
    fedsec.Schema({"age": fedsec.Numeric(0, 120)}).save("schema.toml")
    before = contents()
    outcome = shell("init")
    assert outcome.code == ExitCode.FILES
    assert all(word in outcome.err for word in ("a.csv", "line 3", "age"))
    assert contents() == before


def test_thousands_between_commas(shell):
    Path("a.csv").write_text('pay,x\n"76,705",1\n950,0\n')
    (warning,) = shell.ok("init --epsilon inf")["warnings"]
    assert "read as 76705" in warning
    total = shell.ok("stats sum pay --epsilon inf")
    assert total["value"] == 77655 and "warnings" not in total


def test_another_encoding(shell):
    Path("a.csv").write_bytes("town,x\nMünchen,1\nKöln,2\n".encode("cp1252"))
    outcome = shell("init")
    assert outcome.code == ExitCode.FILES
    assert "--encoding" in outcome.err
    shell.ok("init --encoding cp1252 --epsilon inf")
    assert shell.ok("stats count --epsilon inf --where town=köln")["value"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--epsilon 0", "epsilon"),
        ("--epsilon nan", "epsilon"),
        ("--delta 1", "delta"),
        ("--neighbours swap", "add-remove"),
        ("--colluders 3", "no honest party"),
        ("--dropouts 1", "dropouts"),
        ("--person-rows 2", "--person"),
        ("--person nobody", "nobody"),
        ("--schema absent.toml", "absent.toml"),
        ("--out north.csv", "north.csv"),
        ("absent", "absent"),
    ],
)
def test_bad_options_write_nothing(shell, tmp_path, options, cause):
    write_sites(tmp_path)
    before = contents()
    outcome = shell(f"init {options}")
    assert outcome.code in (ExitCode.USAGE, ExitCode.FILES)
    assert cause in outcome.err
    assert contents() == before


def test_nothing_is_overwritten_and_no_budget_is_renewed(sites):
    sites.ok("stats count --epsilon 1")
    before = contents()
    assert "fedsec add" in sites("init").err
    Path("federation.toml").unlink()
    del before[Path("federation.toml")]
    assert "outlives" in sites("init").err
    assert contents() == before


def test_an_empty_folder(shell):
    outcome = shell("init")
    assert outcome.code == ExitCode.FILES
    assert ".csv" in outcome.err


def test_the_same_rows_twice(shell):
    fedsec.data.write(PEOPLE, "site.csv")
    fedsec.data.write(PEOPLE, "Site.parquet")
    assert "one party" in shell("init").err
    Path("Site.parquet").unlink()
    fedsec.data.write(PEOPLE, "site copy.csv")
    assert "identical" in shell.ok("init")["warnings"][0]


def test_a_party_joins_later(exact):
    exact.ok("stats count --epsilon inf")
    PEOPLE[:7].to_csv("late.csv", index=False)
    exact.ok("add late.csv --name west")
    assert exact.ok("stats count --epsilon inf")["value"] == 67
    charges = {row["party"]: row["charges"] for row in exact.ok("ledger")["table"]}
    assert charges == {"east": 2, "north": 2, "south": 2, "west": 1}


def test_a_file_that_is_enrolled_or_does_not_fit_is_not_added(sites):
    Path("other.csv").write_text("a,b\n1,2\n")
    assert "two ledgers" in sites("add north.csv --name again").err
    assert sites("add other.csv").code == sites("add absent.csv").code == ExitCode.FILES
    assert len(Configuration.load(".").parties) == 3
