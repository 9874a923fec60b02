"""Three public tables with a binary label, each as (frame, schema, label).

The bounds are round figures that a data dictionary would give, not the extremes of the rows, and
values past them are clamped. docs/benchmarks/boosting.md says where the files come from.
"""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from benchmarks.common import data_file
from fedsec import Categorical, Numeric, Schema
from fedsec.data.columns import Column


class Task(NamedTuple):
    """A table, its public schema, and the column to predict, whose second category is positive."""

    frame: pd.DataFrame
    schema: Schema
    label: str


def adult() -> Task:
    """UCI Adult (Becker and Kohavi, 1996): 48,842 rows, 14 features, some values missing."""
    columns: dict[str, Column] = {
        "age": _whole(16, 100),
        "workclass": _words(
            "Federal-gov Local-gov Never-worked Private Self-emp-inc Self-emp-not-inc State-gov "
            "Without-pay",
            nullable=True,
        ),
        "fnlwgt": _whole(0, 1_500_000),
        "education": _words(
            "10th 11th 12th 1st-4th 5th-6th 7th-8th 9th Assoc-acdm Assoc-voc Bachelors Doctorate "
            "HS-grad Masters Preschool Prof-school Some-college"
        ),
        "education-num": _whole(1, 16),
        "marital-status": _words(
            "Divorced Married-AF-spouse Married-civ-spouse Married-spouse-absent Never-married "
            "Separated Widowed"
        ),
        "occupation": _words(
            "Adm-clerical Armed-Forces Craft-repair Exec-managerial Farming-fishing "
            "Handlers-cleaners Machine-op-inspct Other-service Priv-house-serv Prof-specialty "
            "Protective-serv Sales Tech-support Transport-moving",
            nullable=True,
        ),
        "relationship": _words("Husband Not-in-family Other-relative Own-child Unmarried Wife"),
        "race": _words("Amer-Indian-Eskimo Asian-Pac-Islander Black Other White"),
        "sex": _words("Female Male"),
        "capital-gain": _whole(0, 100_000),
        "capital-loss": _whole(0, 5_000),
        "hours-per-week": _whole(0, 100),
        "native-country": _words(
            "Cambodia Canada China Columbia Cuba Dominican-Republic Ecuador El-Salvador England "
            "France Germany Greece Guatemala Haiti Holand-Netherlands Honduras Hong Hungary India "
            "Iran Ireland Italy Jamaica Japan Laos Mexico Nicaragua Outlying-US(Guam-USVI-etc) "
            "Peru Philippines Poland Portugal Puerto-Rico Scotland South Taiwan Thailand "
            "Trinadad&Tobago United-States Vietnam Yugoslavia",
            nullable=True,
        ),
        "income": _words("<=50K >50K"),
    }
    return _task(pd.read_csv(data_file("tabular/adult.csv.gz"), na_values="?"), columns, "income")


def bank() -> Task:
    """UCI Bank Marketing (Moro, Laureano and Cortez, 2011): 45,211 rows, 16 features."""
    columns: dict[str, Column] = {
        "age": _whole(18, 100),
        "job": _words(
            "admin. blue-collar entrepreneur housemaid management retired self-employed services "
            "student technician unemployed unknown"
        ),
        "marital": _words("divorced married single"),
        "education": _words("primary secondary tertiary unknown"),
        "default": _words("no yes"),
        "balance": _whole(-10_000, 100_000),
        "housing": _words("no yes"),
        "loan": _words("no yes"),
        "contact": _words("cellular telephone unknown"),
        "day": _whole(1, 31),
        "month": _words("jan feb mar apr may jun jul aug sep oct nov dec"),
        "duration": _whole(0, 5_000),
        "campaign": _whole(1, 100),
        "pdays": _whole(-1, 1_000),
        "previous": _whole(0, 300),
        "poutcome": _words("failure other success unknown"),
        "y": _words("no yes"),
    }
    return _task(pd.read_csv(data_file("tabular/bank-full.csv.gz"), sep=";"), columns, "y")


def credit() -> Task:
    """Kaggle's "Give Me Some Credit" (2011): the 120,269 complete rows, 10 features."""
    columns: dict[str, Column] = {
        "RevolvingUtilizationOfUnsecuredLines": Numeric(0, 50_000),
        "age": _whole(0, 110),
        "NumberOfTime30-59DaysPastDueNotWorse": _whole(0, 100),
        "DebtRatio": Numeric(0, 50_000),
        "MonthlyIncome": _whole(0, 3_000_000),
        "NumberOfOpenCreditLinesAndLoans": _whole(0, 60),
        "NumberOfTimes90DaysLate": _whole(0, 100),
        "NumberRealEstateLoansOrLines": _whole(0, 60),
        "NumberOfTime60-89DaysPastDueNotWorse": _whole(0, 100),
        "NumberOfDependents": _whole(0, 20),
        "SeriousDlqin2yrs": Categorical([0, 1]),
    }
    frame = pd.read_csv(data_file("tabular/credit1.csv.gz")).dropna()
    return _task(frame, columns, "SeriousDlqin2yrs")


def _whole(lower: int, upper: int) -> Numeric:
    return Numeric(lower, upper, integer=True)


def _words(categories: str, *, nullable: bool = False) -> Categorical:
    return Categorical(categories.split(), nullable=nullable)


def _task(frame: pd.DataFrame, columns: dict[str, Column], label: str) -> Task:
    frame = frame[list(columns)].reset_index(drop=True)
    for name, column in columns.items():
        if isinstance(column, Numeric):
            frame[name] = frame[name].clip(column.lower, column.upper)
        elif isinstance(column.categories[0], str):
            frame[name] = pd.Categorical(frame[name], column.categories)
    return Task(frame, Schema(columns, max_rows=10**6), label)
