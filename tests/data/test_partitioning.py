import numpy as np
import pandas as pd
import pytest

from fedsec.data import Table, partition, randhie
from fedsec.errors import InvalidArgument

ROWS = np.arange(600)
FRAME = pd.DataFrame({"x": ROWS % 3 * 10.0, "y": np.where(ROWS % 2, "a", None), "id": ROWS // 5})
METHODS = ["even", "uneven", "label-skew", "cluster"]


@pytest.mark.parametrize("how", METHODS)
@pytest.mark.parametrize("rows", [0, 3, 9, 600])
def test_every_row_is_in_one_part(how, rows):
    frame = FRAME[:rows]
    parts = partition(frame, 8, how=how, label="y", seed=1)
    assert len(parts) == 8 and sum(len(part) > 0 for part in parts) == min(rows, 8)
    assert sorted(row for part in parts for row in part.index) == list(range(rows))
    again = partition(frame, 8, how=how, label="y", seed=1)
    assert all(part.equals(twin) for part, twin in zip(parts, again, strict=True))


@pytest.mark.parametrize("how", METHODS)
def test_a_person_stays_together(how):
    parts = partition(FRAME, 7, how=how, label="y", person="id", seed=2)
    assert sum(part["id"].nunique() for part in parts) == 120


def test_each_method_has_its_shape():
    def skew(concentration):
        parts = partition(
            FRAME, 6, how="label-skew", label="y", concentration=concentration, seed=0
        )
        return np.std([part["y"].isna().mean() for part in parts])

    assert {len(part) for part in partition(FRAME, 7, seed=0)} == {85, 86}
    assert np.std([len(part) for part in partition(FRAME, 7, how="uneven", seed=0)]) > 25
    assert skew(100) < 0.1 and skew(0.1) > 0.3
    for part in partition(FRAME[["x", "y"]], 6, how="cluster", seed=0):
        assert len(part.drop_duplicates()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parties": 0}, "at least 1"),
        ({"parties": 10**9}, "limit"),
        ({"how": "evn"}, "'even'"),
        ({"how": "label-skew"}, "needs label"),
        ({"how": "label-skew", "label": "z"}, "no column 'z'"),
        ({"how": "uneven", "concentration": 0}, "above 0"),
        ({"concentration": 1}, "applies only"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InvalidArgument, match=message):
        partition(FRAME, **{"parties": 2, **options})


@pytest.mark.filterwarnings("error::fedsec.errors.DataWarning")
def test_randhie_fits_its_schema():
    frame, schema = randhie()
    pd.testing.assert_frame_equal(Table.from_frame(frame, schema).to_frame(), frame)
    counts = frame["health"].value_counts().to_dict()
    assert counts == {"excellent": 11019, "good": 7309, "fair": 1560, "poor": 302}
