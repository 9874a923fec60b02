"""The demo's causal graph, learned from rows of a network whose true graph is known."""

from fedsec.accounting import Budget
from fedsec.cli.demos import Demo
from fedsec.data import partition

ORDER = 50
TITLE = "A causal graph"

_ROWS, _PARTIES = 50_000, 12


def run(demo: Demo) -> None:
    from fedsec.protocols import causal
    from fedsec.runtime import simulate

    seed = None if demo.seed is None else abs(demo.seed)
    frame, schema, truth = causal.example("child", rows=_ROWS, seed=seed)
    tables = partition(frame, _PARTIES, how="uneven", seed=seed)
    with simulate(tables, schema, budget=Budget(2, 1e-6), seed=seed) as hospitals:
        graph = causal.learn(hospitals, epsilon=2)
    demo.report.say(
        f"Here {_PARTIES} other parties hold {_ROWS:,} rows drawn from Child, a network for "
        "diagnosing heart disease in newborns (Spiegelhalter and Cowell, 1992)."
    )
    demo.report.show(graph, key="graph")
    scores = causal.compare(graph, truth)
    demo.report.show(scores, key="comparison", **vars(scores))
    demo.report.plot(demo.folder / "causal-graph.png", graph.plot)
