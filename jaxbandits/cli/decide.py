"""The command that reads an A/B test, and says whether to stop it."""

import re
from pathlib import Path
from typing import Annotated

import typer

Column = Annotated[
    str | None, typer.Option(help="Its column, where the titles leave doubt.", metavar="TITLE")
]


def decide(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="A CSV of counts, of a row for each visitor, or of a log.")
    ],
    looks: Annotated[
        int | None, typer.Option(help="How many times the test is read. By default, any number.")
    ] = None,
    alternative: Annotated[str, typer.Option(help="two-sided, or greater.")] = "two-sided",
    split: Annotated[
        str | None, typer.Option(help="The intended split, to check: 50,50 or A=0.9,B=0.1.")
    ] = None,
    control: Annotated[str | None, typer.Option(help="By default, the first arm.")] = None,
    level: Annotated[float, typer.Option(help="The confidence of the intervals.")] = 0.95,
    planned: Annotated[
        int, typer.Option(help="The visitors of each arm at which intervals are tightest.")
    ] = 10_000,
    arm: Column = None,
    outcome: Column = None,
    pulls: Column = None,
    period: Column = None,
    probability: Column = None,
    where: Annotated[
        list[str] | None, typer.Option(help="Keep only some rows, as in step=pay.")
    ] = None,
    add: Annotated[
        list[str] | None, typer.Option(help="Add up the rows that differ in this column.")
    ] = None,
    cumulative: Annotated[
        bool | None, typer.Option(help="Whether the rows are running totals.")
    ] = None,
    totals: Annotated[
        bool | None, typer.Option(help="Whether a row that looks like a total is one.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: . or ,")] = None,
) -> None:
    """Say which arm of an A/B test is ahead, and whether to stop or to go on."""
    from ..io import decisions

    options = {name: value for name, value in context.params.items() if name != "file"}
    options["split"] = None if split is None else _shares(split)
    options["where"] = _by_name("--where", where) if where else None
    table = decisions.decide(file, **options)
    print(decisions.title_of(table))
    print(decisions.with_counts(table).to_string(float_format="{:.5g}".format, index=False))
    print(f"\n{table.attrs['verdict']}")


def _shares(text: str) -> list[float] | dict[str, float]:
    def number(share: str) -> float:
        try:
            return float(share.strip().removesuffix("%"))
        except ValueError:
            raise ValueError(f"--split is written 50,50 or A=0.9,B=0.1; got {text!r}") from None

    if "=" in text:
        return {arm: number(x) for arm, x in _by_name("--split", text.split(",")).items()}
    return list(map(number, re.split(r"[,/:\s]+", text.strip())))


def _by_name(option: str, pairs: list[str]) -> dict[str, str]:
    found = {}
    for name, equals, value in (pair.rpartition("=") for pair in pairs):
        if not equals or name.strip() in found:
            raise ValueError(f"{option} needs each name once, as NAME=VALUE; got {pairs}")
        found[name.strip()] = value.strip()
    return found
