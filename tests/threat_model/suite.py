"""Everything that `cases/` registers, and the schemas that it is tried on."""

from importlib import import_module
from pathlib import Path

from hypothesis import strategies as st

import fedsec
from fedsec.audit import strategies

CASES = {
    path.stem: import_module(f"tests.threat_model.cases.{path.stem}")
    for path in sorted(Path(__file__).with_name("cases").glob("*.py"))
}
QUERIES = {kind: queries for case in CASES.values() for kind, queries in case.QUERIES.items()}
PROTOCOLS = {
    f"{module}-{protocol.name}": protocol
    for module, case in CASES.items()
    for protocol in case.PROTOCOLS
}


def schemas(unit="row"):
    columns = {
        "x": strategies.numeric_columns(),
        "score": st.just(fedsec.Numeric(0, 1)),
        "group": strategies.categorical_columns(),
        "y": st.just(fedsec.Categorical([0, 1])),
    }
    return strategies.schemas(columns=columns, unit=unit)
