import json
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from fedsec import codec
from fedsec.errors import FormatError, InvalidArgument
from fedsec.federation import Array
from fedsec.protocols import synthesis
from tests.protocols.synthesis.support import SCHEMA, categorical, federation, people

PEOPLE = people()


@pytest.fixture(scope="module")
def model():
    return synthesis.fit(federation(PEOPLE), impossible=[{"age": (0, 17), "wed": True}], epsilon=4)


def test_a_marginal_is_what_samples_show_in_the_order_asked(model):
    made = model.sample(300_000, seed=0)  # more than one batch
    shares = model.marginal("wed", "age")
    assert shares.index.names == ["wed", "age"] and shares.sum() == pytest.approx(1)
    counted = made.value_counts(["wed", "age"], normalize=True)
    assert max(abs(shares[cell] - share) for cell, share in counted.items()) < 2e-4
    assert model.marginal("job").iloc[-1] == pytest.approx(made["job"].isna().mean(), abs=1e-3)


def test_a_marginal_past_the_cap_is_refused(model):
    with pytest.raises(InvalidArgument, match="max_cells"):
        model.marginal("age", "job", max_cells=399)


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ({"job": "=cook", "wed": True}, "job == '=cook' and wed"),
        ({"age": (10, 19)}, "10 <= age <= 19"),
        ({"pay": (2000.5, 2500)}, "2000.5 <= pay <= 2500"),
        ({"pay": [0, None]}, "pay == 0 or pay != pay"),
    ],
)
def test_a_conditional_sample_is_like_a_filtered_one(model, given, query):
    made, kept = model.sample(5000, given=given, seed=0), model.sample(60_000, seed=1).query(query)
    assert len(made.query(query)) == 5000
    assert made["age"].mean() == pytest.approx(kept["age"].mean(), abs=1)
    assert made["wed"].mean() == pytest.approx(kept["wed"].mean(), abs=0.03)
    assert made["pay"].isna().mean() == pytest.approx(kept["pay"].isna().mean(), abs=0.02)


def test_given_real_values_come_back_exactly(model):
    made = model.sample(200, given={"pay": [3000.25, 3000.5]}, seed=0)
    assert set(made["pay"]) == {3000.25, 3000.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": -1}, "at least 0"),
        ({"rows": 10**12}, "limit"),
        ({"given": {"age": 200}}, "cannot hold"),
        ({"given": {"age": 3.5}}, "cannot hold"),
        ({"given": {"age": None}}, "cannot hold"),
        ({"given": {"age": 3, "wed": True}}, "No row"),
        ({"given": {"hat": 1}}, "no column"),
    ],
)
def test_bad_samples_are_refused(model, options, message):
    with pytest.raises(InvalidArgument, match=message):
        model.sample(**options)


def test_no_rows_still_have_their_types(model):
    pd.testing.assert_frame_equal(model.sample(0), model.sample(1)[:0])


def test_a_loaded_model_is_the_same(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = synthesis.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.sample(300, seed=1), model.sample(300, seed=1))
    assert repr(loaded) == repr(model)


def array(values):
    return json.loads(codec.encode_json(Array.of(values)))


@pytest.mark.parametrize(
    ("field", "place", "value"),
    [
        ("factors", 0, [[[9, 0]], array([1.0, 1.0])]),
        ("factors", 0, [[[3, 0]], array([1.0])]),
        ("factors", 0, [[[3, 0]], array([-1.0, 1.0])]),
        ("factors", 0, [[[3, 0]], array([0.0, 0.0])]),
        ("factors", 0, [[[3, 0], [3, 0]], array([1.0] * 4)]),
        ("ladders", 3, [array(np.array([0, 7], np.int32))]),
        ("ladders", 3, []),
        ("cuts", 0, [0.5]),
    ],
)
def test_a_damaged_file_is_refused(model, tmp_path, field, place, value):
    model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["content"][field][place] = value
    path.write_text(json.dumps(document))
    with pytest.raises(FormatError, match="damaged"):
        synthesis.load(path)


def test_pgmpy_gets_the_same_distribution(model):
    from pgmpy.inference import VariableElimination

    network = model.to_pgmpy()
    assert network.check_model() and set(SCHEMA) <= set(network)
    for names in (["age", "wed"], ["pay", "job"]):
        found = VariableElimination(network).query(names, show_progress=False)
        values = found.values.transpose([found.variables.index(name) for name in names])
        np.testing.assert_allclose(values.ravel(), model.marginal(*names), atol=1e-9)


def test_the_plots_show_every_column_and_every_measured_cell(model):
    assert [text.get_text() for text in model.plot().texts] == list(SCHEMA)
    points = model.plot_fit().collections[-1].get_offsets()
    assert len(points) == sum(len(m.counts) for m in model.measured)
    assert np.corrcoef(points.T)[0, 1] > 0.99
    plt.close("all")


def test_a_quality_report_is_paid_for_and_finds_what_the_model_missed():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (9000, 2)), columns=["a", "c"])
    frame, schema = frame.assign(b=frame["a"]), categorical(a=4, b=4, c=4)
    blind = synthesis.fit(federation(frame, schema), workload=[("a", "c")], epsilon=5)
    fed = federation(frame, schema)
    report = synthesis.quality(fed, blind, epsilon=0.5)
    assert fed.ledger.epsilon == pytest.approx(0.5) == report.cost.epsilon
    errors = report.marginals["error"]
    assert errors["a × b"] == pytest.approx(1.5, abs=0.05) and errors["a × c"] < 0.02
    assert report.plot().get_yticklabels()[-1].get_text() == "a × b"
    plt.close("all")

    exact = synthesis.quality(federation(frame, schema, epsilon=math.inf), blind, epsilon=math.inf)
    truth = frame.value_counts(["b", "c"], normalize=True).sort_index().to_numpy()
    assert exact.marginals["error"]["b × c"] == pytest.approx(
        np.abs(blind.marginal("b", "c") - truth).sum()
    )
    with pytest.raises(InvalidArgument, match="own columns"):
        synthesis.quality(federation(PEOPLE[:9]), blind, epsilon=1)
