"""The command line. Each command imports what it needs, so that `--help` loads no JAX."""

import contextlib
import gc
import inspect
import io
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from ..core.version import __version__
from .decide import decide

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(decide)

Folder = Annotated[Path | None, typer.Option(help="Keep finished work here, and resume from it.")]
Trust = Annotated[
    bool, typer.Option("--trust-folder", help="Reuse stored runs whose code cannot be checked.")
]
Memory = Annotated[str | None, typer.Option(help="The budget for work in flight, such as 2GB.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Simulate bandit policies, fast and in batches."""


@app.command()
def reproduce(
    panels: Annotated[
        list[str] | None, typer.Argument(help="1a-1f, 2a-2f or p1-p4. By default, all.")
    ] = None,
    variant: Annotated[str, typer.Option(help="published, or textbook.")] = "published",
    seeds: Annotated[int | None, typer.Option(help="By default, as many as the paper has.")] = None,
    out: Annotated[Path, typer.Option(help="Where PNG, PDF and CSV files go.")] = Path("figures"),
    folder: Folder = None,
    trust_folder: Trust = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> None:
    """Regenerate panels of the two papers, and compare them with the reference numbers."""
    from ..papers.agreement import Agreement
    from ..papers.reproduce import reproduce_many

    def announce(name: str, agreement: Agreement) -> None:
        print(f"{name} {agreement}", flush=True)

    with _options(folder, trust_folder, memory, scheduler) as options:
        reproduce_many(panels or [], variant, seeds, out, announce, **options)
    print(f"Wrote the figures to {out}")


@app.command()
def init(file: Annotated[Path, typer.Argument(help="A new TOML file.")]) -> None:
    """Write a commented experiment to start from. No file is ever overwritten."""
    from ..io.experiment import write_starter

    write_starter(file)
    print(f"Wrote {file}. Next: jaxbandits run {shlex.quote(str(file))}")


@app.command("list")
def list_parts() -> None:
    """Show the panels, problems, policies and environments, with a line for each."""
    from .. import envs, policies
    from ..analysis.problems import standard_problems
    from ..io import recipes
    from ..papers.panels import PANELS

    panels = {name: f"{x.title}: {', '.join(x.policy_names)}" for name, x in PANELS.items()}
    sections = {
        "Panels, for jaxbandits reproduce": panels,
        "Problems, for jaxbandits scorecard": {n: x.source for n, x in standard_problems().items()},
        "Policies, each a kind in an experiment file": _summaries(policies),
        "Environments, each a kind too": _summaries(envs)
        | {"arms": _summary(recipes.READERS["arms"])},
    }
    for title, lines in sections.items():
        width = max(map(len, lines))
        print(f"{title}:")
        for name, line in lines.items():
            print(f"  {name:{width}}  {line}")
        print()


def _summaries(module: ModuleType) -> dict[str, str]:
    from ..io import recipes

    return {
        name: _summary(getattr(module, name)) + " (Python only)" * (name in recipes.NEED_PYTHON)
        for name in module.__all__
        if name.islower()
    }


def _summary(function: Callable[..., object]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


@app.command()
def run(
    experiment: Annotated[Path, typer.Argument(help="A TOML file.")],
    out: Annotated[
        Path | None, typer.Option(help="By default, results/NAME for NAME.toml.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="By default, as many as the file says.")] = None,
    folder: Folder = None,
    trust_folder: Trust = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> None:
    """Run an experiment file: on regret, the best arm, a test's error rates, a log or counts."""
    from ..io.experiment import read_experiment
    from ..io.outputs import run_experiment

    out = out or Path("results", experiment.stem)
    settings = read_experiment(experiment, seeds)
    with _options(folder, trust_folder, memory, scheduler) as options:
        run_experiment(settings, out, **options)


@app.command("scorecard")
def score(
    policy: Annotated[
        str, typer.Argument(help="FILE.py:NAME, where NAME is a policy, its class, or a dict.")
    ],
    problem: Annotated[
        list[str] | None,
        typer.Option(help="A problem's name; repeat it for more. By default, all."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="The number of runs on each problem.")] = 64,
    out: Annotated[Path | None, typer.Option(help="By default, results/FILE-NAME.")] = None,
    folder: Folder = None,
    trust_folder: Trust = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> None:
    """Show where a policy wins and loses against the baselines, on standard problems."""
    from .scorecard import write_scorecard

    with _options(folder, trust_folder, memory, scheduler) as options:
        write_scorecard(policy, out, problems=problem or None, seeds=seeds, **options)


@app.command()
def report(
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    seeds: Annotated[
        int | None, typer.Option(help="For every simulation. By default, up to 5,000.")
    ] = None,
    folder: Folder = None,
    trust_folder: Trust = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> None:
    """Test the claims of the two papers, and write one self-contained HTML page."""
    from ..papers.report import write_report

    with _options(folder, trust_folder, memory, scheduler) as options:
        write_report(out, seeds, **options)
    print(f"Wrote {out}")


@contextlib.contextmanager
def _options(
    folder: Path | None, trust_folder: bool, memory: str | None, scheduler: str | None
) -> Iterator[dict[str, Any]]:
    """Give the keywords for `simulate`, with a connection to the scheduler if one is named."""
    options = {"folder": folder, "trust_folder": trust_folder, "memory": memory}
    if scheduler is None:
        yield options
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "--scheduler needs Dask: install this package with its dask extra"
        ) from None
    with Client(scheduler) as client:
        yield options | {"client": client}


def _in_one_line(message: Warning | str, *_: object, **__: object) -> str:
    return f"warning: {message}\n"


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be beyond a pipe's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = _in_one_line
    gc.freeze()  # tracing makes many objects, and each collection would walk through all imports
    gc.set_threshold(20_000)
    try:
        app(prog_name="jaxbandits")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
