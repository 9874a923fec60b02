"""Schemas, a party's table, its files, and example data."""

from fedsec.data.columns import Categorical, Category, Column, Numeric, Person, WholeParty
from fedsec.data.examples import randhie
from fedsec.data.partitioning import partition
from fedsec.data.schema import Schema
from fedsec.data.table import Table

__all__ = [
    "Categorical",
    "Category",
    "Column",
    "Numeric",
    "Person",
    "Schema",
    "Table",
    "WholeParty",
    "partition",
    "randhie",
]
