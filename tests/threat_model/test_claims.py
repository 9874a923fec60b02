"""The table of claims names only tests that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_claim_names_tests_that_exist():
    page = (ROOT / "docs" / "threat-model.md").read_text(encoding="utf-8")
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    defined = {name for source in sources for name in re.findall(r"^def (test_\w+)", source, re.M)}
    assert set(re.findall(r"`(test_\w+)`", page)) - defined == set()
    claims = [line for line in page.splitlines() if re.match(r"\| \d+ \|", line)]
    assert claims and all("`test_" in claim for claim in claims)
