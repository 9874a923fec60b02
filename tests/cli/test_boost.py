from functools import partialmethod
from pathlib import Path

import pandas as pd
import pytest

import fedsec
from fedsec.federation.party import Party
from fedsec.federation.registry import installed_kinds
from fedsec.protocols import boosting
from tests.cli.support import PEOPLE, write_sites


def spent():
    with fedsec.connect("federation.toml") as fed:
        return fed.ledger.epsilon


def test_a_model_is_trained_saved_and_run_on_a_file(shell, tmp_path):
    frame = PEOPLE.assign(Sick=(PEOPLE["Grade"] == "Mid").astype(int))
    write_sites(tmp_path, frame)
    shell.ok("init --epsilon inf")
    answer = shell.ok("boost -l SICK --features grade,age -e inf -o m.json --plot m.png")
    assert answer["importances"]["Grade"] > 0.9 and Path("m.png").exists()

    frame[["Grade", "Age"]].to_csv("new.csv", sep=";", index=False)
    assert shell.ok("predict new.csv -m m.json -o p.csv")["rows"] == 60
    predicted = pd.read_csv("p.csv")
    assert predicted["prediction"].equals(frame["Sick"])
    assert list(predicted["P(1)"]) == pytest.approx(
        boosting.load("m.json").predict_proba(frame)[:, 1]
    )

    frame[["Grade"]].to_csv("short.csv", index=False)
    assert "no column 'Age'" in shell("predict short.csv -m m.json").err
    assert "is an input" in shell("predict new.csv -m m.json -o new.csv").err


def test_a_prediction_names_its_line(shell, tmp_path):
    write_sites(tmp_path, pd.DataFrame({"z": [0.1, None, 0.9, 0.8] * 15, "y": [0, 0, 1, 1] * 15}))
    shell.ok("init --epsilon inf")
    shell.ok("boost -l y -e inf -o m.json")
    pd.DataFrame({"z": [0.1, None, 0.9]}).to_csv("new.csv", index=False)
    answer = shell.ok("predict new.csv -m m.json -o p.csv")
    assert pd.read_csv("p.csv", index_col="line")["prediction"].to_dict() == {2: 0, 4: 1}
    assert "from line 3" in answer["warnings"][0]


@pytest.mark.parametrize(("label", "key"), [("sick", "test"), ("grade", "test Low")])
def test_a_held_out_split_is_evaluated_within_the_same_cost(sites, label, key):
    answer = sites.ok(f"boost -l {label} -e 1 --test 0.3 --method DP-RF -o m.json")
    assert 0 <= answer[key]["auc"] <= 1 and answer["trees"] == 300
    assert spent() == pytest.approx(1)


def test_parties_that_allow_training_but_no_test_are_charged_nothing(sites, monkeypatch):
    allowed = {kind.name for kind in installed_kinds() if not kind.name.startswith("evaluation")}
    monkeypatch.setattr(Party, "__init__", partialmethod(Party.__init__, allowed_kinds=allowed))
    assert "does not allow" in sites("boost -l sick -e 1 --test 0.3 -o m.json").err
    assert spent() == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-l sick -o m.json", "--epsilon"),
        ("-l sick -e 1 -o m.json --test 30", "--test"),
        ("-l sick -e 1 -o m.json --method best", "dp-rf"),
        ("-l age -e 1 -o m.json", "categorical"),
        ("-l sick -e 1 -o absent/m.json", "Cannot write"),
    ],
)
def test_a_mistake_costs_nothing(sites, line, message):
    outcome = sites(f"boost {line}")
    assert outcome.code != 0 and message in outcome.err
    assert spent() == 0
