"""Running `fedsec` in this process, as a user would in a folder of files."""

import json
from typing import NamedTuple

import pandas as pd
import pytest

from fedsec.cli import main

PEOPLE = pd.DataFrame(
    {
        "Age": [20 + 7 * row % 50 for row in range(60)],
        "Blood Pressure": [100.5 + 11 * row % 40 for row in range(60)],
        "Grade": ["Low", "Mid", "Mid", "High"] * 15,
        "Sick": [0, 0, 1] * 20,
    }
)


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda token: pytest.fail(f"{token} in JSON"))


class Shell:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line, *more):
        """Run the words of `line`, then `more`, which may hold spaces."""
        code = main([*line.split(), *map(str, more)])
        return Outcome(code, *self._capsys.readouterr())

    def ok(self, line, *more):
        """The JSON of a command that must succeed."""
        outcome = self(line, *more, "--json")
        assert outcome.code == 0, outcome.err
        return outcome.json


def write_sites(folder, frame=PEOPLE):
    for start, name in enumerate(["north", "south", "east"]):
        frame[start::3].to_csv(folder / f"{name}.csv", index=False)
