"""`fedsec demo`: every protocol on real data, beside the true answers."""

from pathlib import Path
from typing import Annotated

import typer

import fedsec
from fedsec.cli import demos, options
from fedsec.cli.connection import check_outputs, progress
from fedsec.cli.discovery import modules_of
from fedsec.cli.report import Report
from fedsec.errors import FormatError, InvalidArgument

_PARTIES = 10
_BUDGET = fedsec.Budget(epsilon=12, delta=1e-6)


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command("demo")(demo)


def demo(
    only: Annotated[
        list[str] | None, typer.Option(metavar="SECTION", help="Run only this section. Repeatable.")
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FOLDER", help="Where plots go.")
    ] = Path("fedsec-demo"),
    seed: Annotated[
        int | None, typer.Option(help="Repeat a run. Its noise then protects nothing.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Run on a real health table, split among ten parties."""
    sections = dict(sorted(modules_of(demos).items(), key=lambda named: named[1].ORDER))
    wanted = {name.strip().lower() for name in only or sections}
    if unknown := sorted(wanted - sections.keys()):
        raise InvalidArgument(
            f"There is no section {unknown[0]!r}. Choose from {', '.join(sections)}."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FormatError(f"Cannot make {out}: {error.strerror}. Choose another --out.") from None
    check_outputs([out / "statistics.png"])

    with Report(json) as report:
        frame, schema = fedsec.data.randhie()
        tables = fedsec.data.partition(frame, _PARTIES, how="uneven")
        federation = fedsec.simulate(tables, schema, budget=_BUDGET, seed=seed, record_view=True)
        given = demos.Demo(report, out, seed, frame, schema, federation)
        for name, section in sections.items():
            if name in wanted:
                with report.section(name, section.TITLE), progress(federation):
                    section.run(given)
        report.show(federation.ledger, key="ledger")
