import math

import pandas as pd
import pytest

import fedsec
from fedsec import Categorical, Numeric
from fedsec.cli import names
from fedsec.protocols import analytics

SCHEMA = fedsec.Schema(
    {
        "Age": Numeric(0, 2000, nullable=True),
        "pay": Categorical(["<=50K", "50,000..90,000", "NA"], nullable=True),
        "grade": Categorical(["low", "mid", "high"], ordered=True),
        "over>65": Categorical([False, True]),
        "x": Categorical([1, 2]),
        "X": Categorical(["ab", "AB"]),
    }
)
ROWS = pd.DataFrame(
    [
        (18, "<=50K", "low", False, 1, "ab"),
        (30.5, "50,000..90,000", "mid", False, 2, "AB"),
        (65, "NA", "high", False, 1, "AB"),
        (1000, None, "high", True, 1, "AB"),
        (None, "<=50K", "mid", True, 2, "AB"),
    ],
    columns=SCHEMA.names,
)


@pytest.fixture(scope="module")
def federation():
    # Row i is there 2**i times, so that a count says which rows were kept.
    table = ROWS.loc[ROWS.index.repeat(2 ** ROWS.index.to_numpy())]
    threat = fedsec.Threat(colluders=0)
    return fedsec.simulate([table], SCHEMA, budget=fedsec.Budget(math.inf), threat=threat)


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        (["age=18..65"], [0, 1, 2]),
        (["AGE = 30.."], [1, 2, 3]),
        (["age=..30.5"], [0, 1]),
        (["age>18", "age<65"], [1]),
        (["age>=18", "age<=65"], [0, 1, 2]),
        (["age==18,65"], [0, 2]),
        (["age>=1,000"], [3]),
        (["age=missing"], [4]),
        (["age!=missing"], [0, 1, 2, 3]),
        (["pay=<=50k"], [0, 4]),
        (["pay=50,000..90,000"], [1]),
        (["pay=na"], [2]),
        (["pay=missing"], [3]),
        (["pay!=NA"], [0, 1, 3, 4]),
        (["Grade=LOW, high"], [0, 2, 3]),
        (["grade=low..mid"], [0, 1, 4]),
        (["grade=mid.."], [1, 2, 3, 4]),
        (["grade>mid"], [2, 3]),
        (["grade<=mid"], [0, 1, 4]),
        (["over>65=yes"], [3, 4]),
        (["x=2.0"], [1, 4]),
        (["X=ab"], [0]),
    ],
)
def test_conditions(federation, conditions, kept):
    count = analytics.count(names.narrowed(federation, conditions), epsilon=math.inf)
    assert count.value == sum(2**row for row in kept)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("age", "not a condition"),
        ("agee=3", "'Age'"),
        ("age=old", "not a number"),
        ("age>", "not a number"),
        ("age=", "not a number"),
        ("age=nan..3", "not a number"),
        ("age=65..18", "empty"),
        ("age=1,000", "one number or several"),
        ("age!=3", "numeric"),
        ("grade=top", "'high'"),
        ("grade>high", "No category"),
        ("grade=high..low", "No category"),
        ("x>1", "no order"),
        ("X=Ab", "one category"),
        ("pay=NA,", "one category"),
    ],
)
def test_a_bad_condition_names_its_cause(federation, condition, cause):
    with pytest.raises(fedsec.InvalidArgument, match=cause):
        names.narrowed(federation, [condition])


def test_columns():
    assert names.columns(SCHEMA, ["age, GRADE", "X"]) == ["Age", "grade", "X"]
    with pytest.raises(fedsec.SchemaError, match="exactly"):
        names.column(SCHEMA, " x ")
