import numpy as np
import pandas as pd
import pytest

import fedsec
from tests.federation.fixtures import COLUMNS, COUNT, exact, federation, fine_histogram, frames


@pytest.mark.parametrize(
    ("conditions", "expression"),
    [
        ({"age": (18, 65)}, "18 <= age <= 65"),
        ({"age": (None, 30), "grade": ["a", "c"]}, "age <= 30 and grade != 'b'"),
        ({"age": [1, 2, 50]}, "age in [1, 2, 50]"),
        ({"grade": "b"}, "grade == 'b'"),
        ({"grade": ("a", "b")}, "grade != 'c'"),
        ({"score": None}, "score != score"),
        ({"score": (0.5, np.inf)}, "score >= 0.5"),
    ],
)
def test_where_selects_what_pandas_selects(conditions, expression):
    expected = len(pd.concat(frames()).query(expression))
    assert expected > 0
    assert exact(federation().where(**conditions), COUNT) == [expected]


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        ({"aeg": 1}, "age"),
        ({"grade": "d"}, "not a category"),
        ({"grade": ("a", "c")}, "Give a list"),
        ({"age": (65, 18)}, "lower end first"),
        ({"age": "old"}, "no number"),
        ({"age": []}, "no value"),
    ],
)
def test_a_bad_condition_names_its_cause(conditions, cause):
    with pytest.raises(fedsec.InvalidArgument, match=cause):
        federation().where(**conditions)


def test_a_split_is_a_partition_that_ignores_position_and_party():
    tables, cells = frames(rows=2500), fine_histogram(500)
    fed = federation(tables)
    train, test = (np.array(exact(side, cells)) for side in fed.split(0.8))
    assert (train + test).tolist() == exact(fed, cells)
    assert train.sum() == pytest.approx(8000, abs=200)
    dealt_again = fedsec.data.partition(pd.concat(tables)[::-1], 5, seed=1)
    assert exact(federation(dealt_again).split(0.8)[0], cells) == train.tolist()


def test_nested_and_reseeded_splits_are_independent():
    fed = federation(frames(rows=2500))
    half = fed.split(0.5)[0]
    assert exact(half.split(0.5)[0], COUNT)[0] == pytest.approx(2500, abs=200)
    assert exact(fed.split(0.5, seed=1)[0], COUNT) != exact(half, COUNT)


def test_a_person_stays_on_one_side_at_every_party():
    tables = [table.assign(id=np.arange(50) // 5, age=np.arange(50) // 5) for table in frames()]
    person = fedsec.Person("id", max_rows=5, max_parties=4)
    side = federation(tables, schema=fedsec.Schema(COLUMNS, person=person)).split(0.5)[0]
    assert {exact(side.where(age=age), COUNT)[0] for age in range(10)} == {0, 20}
