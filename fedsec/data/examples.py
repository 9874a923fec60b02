"""Real data that needs no download."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedsec.data.columns import Categorical, Numeric
from fedsec.data.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

_HEALTH = ("excellent", "good", "fair", "poor")


def randhie() -> tuple[pd.DataFrame, Schema]:
    """20,190 rows of the RAND Health Insurance Experiment, and their schema.

    The RAND Corporation collected the data, which is in the public domain. This is the extract
    of Cameron and Trivedi (Microeconometrics, 2005) that statsmodels ships.

    Columns:
        mdvis: outpatient visits to a doctor.
        lncoins: ln(1 + the coinsurance rate in per cent).
        idp: 1 for an individual deductible plan.
        lpi: the logarithm of the yearly payment for taking part.
        fmde: the logarithm of the plan's cap on spending over its coinsurance rate.
        physlm: 1 for a physical limitation. Some rows hold a fraction, so it is numeric.
        disea: an index of chronic diseases.
        health: self-rated, from excellent to poor.
    """
    import pandas as pd
    from statsmodels.datasets import randhie as dataset

    schema = Schema(
        {
            "mdvis": Numeric(0, 80, integer=True),
            "lncoins": Numeric(0, 5),
            "idp": Categorical([0, 1]),
            "lpi": Numeric(0, 8),
            "fmde": Numeric(0, 9),
            "physlm": Numeric(0, 1),
            "disea": Numeric(0, 60),
            "health": Categorical(_HEALTH, ordered=True),
        }
    )
    frame = dataset.load_pandas().data
    codes = (frame["hlthg"] + 2 * frame["hlthf"] + 3 * frame["hlthp"]).astype(int)
    frame = frame.assign(health=pd.Categorical.from_codes(codes, list(_HEALTH), ordered=True))
    return frame[list(schema.names)].astype({"mdvis": "int64", "idp": "int64"}), schema
