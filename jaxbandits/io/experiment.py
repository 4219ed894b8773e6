"""Reads an experiment from a TOML file, which runs no code."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from ..core import checks
from ..engine.sweep import Sweep
from . import recipes
from .readers.counts import read_counts
from .readers.log import read_log
from .recipes import Part, Recipe, Toml, TomlTable, read_recipe, require_table
from .table import require_flag
from .text import FileError, read_text

# For each task: the keys that it needs, and those that it may have.
_TASKS = {
    "simulate": (("horizon", "environment", "policies"), ("seeds", "record", "pulls")),
    "identify": (("horizon", "environment", "policies"), ("seeds",)),
    "operating_characteristics": (
        ("horizon", "environment", "policies"),
        ("seeds", "level", "control", "alternative"),
    ),
    "replay": (("log", "policies"), ("seeds", "shuffle", "clusters", "reward_range", "targets")),
    "decide": (("counts",), ("looks", "alternative", "split", "control", "level", "planned")),
}


class Experiment(NamedTuple):
    path: Path
    env: Part  # or the log of a replay, or the counts to decide on
    policies: dict[str, Part]
    settings: TomlTable
    task: str


def read_experiment(path: Path, seeds: int | None = None) -> Experiment:
    """Read an experiment and make its parts. `seeds` takes the place of the file's."""
    if seeds is not None:
        checks.integer("seeds", seeds, high=checks.MAX_SEEDS)
    source = read_text(path)
    try:
        document = tomllib.loads(source)
        usual = "replay" if "log" in document else "decide" if "counts" in document else "simulate"
        task = checks.choice("task", document.get("task", usual), _TASKS)
        settings = _settings(document, task, seeds)
        world = _world(document, path.parent)
        tables = require_table("policies", document.get("policies", {}))
        if "policies" in document and not tables:
            raise ValueError("there is no policy: add a table for each, such as [policies.ts]")
        chosen = {name: _policy(name, table, path.parent) for name, table in tables.items()}
        env, built = world.build(), {name: recipe.build() for name, recipe in chosen.items()}
        return Experiment(path, env, built, settings, task)
    except (ValueError, RecursionError) as error:
        raise FileError(path, None, str(error)) from None


def write_starter(path: Path) -> None:
    """Write a commented experiment to a new file."""
    starter = (files(__package__) / "starter.toml").read_text(encoding="utf-8")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(starter)
    except FileExistsError:
        cause = "it exists already, and stays as it is. Give a new name"
        raise FileError(path, None, cause) from None


def axes_of(*grids: Part) -> list[str]:
    """List the axes of those environments or policies that are sweeps."""
    return [axis for grid in grids if isinstance(grid, Sweep) for axis in grid.axes]


def _settings(document: TomlTable, task: str, seeds: int | None) -> TomlTable:
    needed, optional = _TASKS[task]
    for key in document:
        checks.choice("key", key, ("task", *needed, *optional))
    for key in needed:
        if key not in document:
            raise ValueError(f"{key} is missing")
    for key in ("pulls", "shuffle"):
        require_flag(key, document.get(key))
    require_table("targets", document.get("targets", {}))
    if seeds is not None and "seeds" not in optional:
        raise ValueError(f"the task {task!r} simulates nothing, so it takes no --seeds")
    settings = {key: document[key] for key in ("horizon", *optional) if key in document}
    return settings if seeds is None else settings | {"seeds": seeds}


def _world(document: TomlTable, base: Path) -> Recipe:
    if "environment" in document:
        return read_recipe("environment", document["environment"], recipes.ENVIRONMENTS, base)
    key, reader = ("log", read_log) if "log" in document else ("counts", read_counts)
    given = document[key]
    table = require_table(key, {"file": given} if isinstance(given, str) else given)
    if refused := table.keys() & {"kind", "sweep"}:
        raise ValueError(f"[{key}] takes no {refused.pop()}: it names one file and its columns")
    return read_recipe(key, table | {"kind": key}, {key: recipes.relative(reader, base)}, base)


def _policy(name: str, table: Toml, base: Path) -> Recipe:
    """Read a policy's table, whose default kind is its name, if a kind has that name."""
    if isinstance(table, dict) and recipes.spelt_as_function(name) in recipes.POLICIES:
        table = {"kind": name} | table
    return read_recipe(f"policies.{name}", table, recipes.POLICIES, base)
