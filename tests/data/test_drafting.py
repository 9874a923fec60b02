import numpy as np
import pandas as pd
import pytest

from fedsec.data import Categorical, Numeric, Person, Table, draft_schema, read, write
from fedsec.errors import DataError, DataWarning

ROWS = np.arange(40)
FRAME = pd.DataFrame(
    {
        "patient_id": ROWS // 4,
        "line": ROWS + 1,
        "age": 17 + ROWS * 7 % 67,
        "score": np.where(ROWS == 3, np.nan, ROWS / 47),
        "paid": ROWS % 2,
        "smoker": ROWS % 3 == 0,
        "area": ["NA", "EU", "eu ", "EU"] * 10,
        "pain": ["None", "mild", "NA", "mild"] * 10,
        "zip": ["01234", "99501"] * 20,
        "seen": pd.to_datetime(ROWS % 3, unit="D"),
        "note": [f"note {row}" for row in ROWS],
        "blank": None,
    }
)
DRAFTED = {
    "age": Numeric(10, 90, integer=True),
    "score": Numeric(0, 0.9, nullable=True),
    "paid": Categorical([0, 1]),
    "smoker": Categorical([False, True]),
    "area": Categorical(["EU", "NA"]),
    "pain": Categorical(["mild", "None"], nullable=True),
    "zip": Categorical(["01234", "99501"]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [None, ".csv", ".xlsx", ".parquet"])
def test_a_draft_fits_its_sources_and_says_what_it_left_out(suffix, tmp_path):
    sources = [FRAME[:25].assign(local=1), FRAME[25:].rename(columns=str.upper), FRAME[:0]]
    if suffix:
        for number, frame in enumerate(sources):
            sources[number] = tmp_path / f"{number}{suffix}"
            write(frame, sources[number])
    reasons = "an identifier.*a row number.*dates.*free text.*no values.*'local' .not in"
    with pytest.warns(DataWarning, match=reasons):
        schema = draft_schema(sources)
    assert schema.draft and schema.columns == DRAFTED
    load = read if suffix else Table.from_frame
    assert [len(load(source, schema)) for source in sources] == [25, 15, 0]


@pytest.mark.parametrize("title", ["", "Ward 3, spring\n\n", "Ward 3;;\n;;\n"])
def test_a_header_is_found_without_a_schema(title, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(title + "who;x;c\n1;1,5;a\n1;8,5;b\n")
    schema = draft_schema(path, person=Person("who", max_rows=2))
    assert schema.columns == {"x": Numeric(1, 9), "c": Categorical(["a", "b"])}


def test_a_frame_keeps_its_declared_order():
    grades = pd.Categorical(["low"], ["low", "high"], ordered=True)
    schema = draft_schema(pd.DataFrame({"g": grades, "k": [5]}))
    assert schema["g"] == Categorical(["low", "high"], ordered=True)
    assert schema["k"] == Numeric(5, 5, integer=True)


def test_nothing_to_draft_is_an_error():
    with pytest.raises(DataError, match="by hand"):
        draft_schema(FRAME[["note"]])
