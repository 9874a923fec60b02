"""The demo's synthetic table, with its marginals beside the true ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedsec.cli.demos import Demo
from fedsec.data import write
from fedsec.display import Summary

if TYPE_CHECKING:
    import pandas as pd

ORDER = 60
TITLE = "Synthetic data"


def run(demo: Demo) -> None:
    import pandas as pd

    from fedsec.protocols import synthesis

    model = synthesis.fit(demo.federation, epsilon=3)
    table = model.sample(seed=None if demo.seed is None else abs(demo.seed))
    report = demo.report
    report.show(model, key="model")
    report.show(Summary(f"Five of {len(table):,} synthetic rows", table.head()), key="rows")
    shares = pd.DataFrame({"synthetic": _shares(table), "true": _shares(demo.frame)})
    report.show(Summary("Shares of rows, beside the true ones", shares), key="marginals")
    report.say("Only a demo knows the true shares. A real federation pays for a quality report.")
    report.save(demo.folder / "synthetic.csv", lambda path: write(table, path))
    report.plot(demo.folder / "synthetic-marginals.png", lambda: _bars(shares))
    report.plot(demo.folder / "synthetic-graph.png", model.plot)


def _shares(frame: pd.DataFrame) -> pd.Series:
    import pandas as pd

    unwell, no_visit = frame["health"] >= "fair", frame["mdvis"] == 0
    rows = {
        f"health is {level}": frame["health"] == level for level in frame["health"].cat.categories
    }
    rows |= {
        "no visit to a doctor": no_visit,
        "ten visits or more": frame["mdvis"] >= 10,
        "free care (no coinsurance)": frame["lncoins"] == 0,
        "free care and no visit": (frame["lncoins"] == 0) & no_visit,
        "fair or poor health and limited": unwell & (frame["physlm"] > 0.5),
        "deductible plan and no visit": (frame["idp"] == 1) & no_visit,
    }
    return pd.Series({name: chosen.mean() for name, chosen in rows.items()})


def _bars(shares: pd.DataFrame) -> object:
    from fedsec.plotting import axes_or_new

    return shares[::-1].plot.barh(ax=axes_or_new(None, size=(6.5, 4)), xlabel="share of rows")
