"""No row changes how another is read."""

import pandas as pd
import pytest

import fedsec
from fedsec.data import Dialect, Table, detect_dialect


def test_equal_cells_of_different_types_are_read_apart():
    schema = fedsec.Schema({"c": fedsec.Categorical(["1", "TRUE", "other"], nullable=True)})
    cells = pd.DataFrame({"c": pd.Series([True, 1, None, 1, "other"], dtype=object)})
    assert Table.from_frame(cells, schema)["c"].tolist() == [1, 0, 3, 0, 2]


def test_under_a_recorded_dialect_a_stray_quote_swallows_no_rows(tmp_path):
    schema, path = fedsec.Schema({"c": fedsec.Categorical(["a", "b"])}), tmp_path / "site.csv"
    path.write_text('c,note\na,"hi\na,x\nb,5"\nb,x\n')
    with pytest.raises(fedsec.DataError, match="line 2.*multiline"):
        fedsec.read(path, schema, dialect=Dialect())
    assert len(fedsec.read(path, schema, dialect=detect_dialect(path, schema))) == 2
