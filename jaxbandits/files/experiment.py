"""Read an experiment from a TOML file. It runs no code, and can name only what is listed here."""

import difflib
import functools
import inspect
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .. import envs, policies
from ..core import checks
from ..engine.sweep import Zipped, sweep, zipped
from .instances import read_arms, read_latent, read_reward_matrix
from .logs import read_log
from .text import FileError, read_text

Kinds = Mapping[str, Callable[..., Any]]

# For each task: the keys that it needs beside its policies, and those that it may have.
_TASKS = {
    "simulate": (("horizon", "environment"), ("seeds", "record", "pulls")),
    "identify": (("horizon", "environment"), ("seeds",)),
    "operating_characteristics": (
        ("horizon", "environment"),
        ("seeds", "level", "control", "alternative"),
    ),
    "replay": (("log",), ("seeds", "shuffle", "clusters", "reward_range", "targets")),
}
_NEED_PYTHON = (
    "custom",
    "generated",
    "clusters_from_features",
    "stateful",
    "neural_greedy",
    "neural_linear",
)
_ENVIRONMENTS: Kinds = {
    name: getattr(envs, name) for name in envs.__all__ if name not in _NEED_PYTHON
}
_READERS: Kinds = {"arms": read_arms, "reward_matrix": read_reward_matrix, "latent": read_latent}
_POLICIES: Kinds = {
    name: getattr(policies, name)
    for name in policies.__all__
    if name.islower() and name not in _NEED_PYTHON
}
_PARTS = ("env", "rule", "policy", "optimizer")  # the arguments that are tables themselves
_FROM_OPTAX = {
    "optimizer": ("sgd", "adam", "adagrad", "rmsprop"),
    "epsilon": ("linear_schedule", "exponential_decay", "cosine_decay_schedule"),
}


class Experiment(NamedTuple):
    path: Path
    env: Any  # or the log, for a replay
    policies: dict[str, Any]
    settings: dict[str, Any]
    task: str


def read_experiment(path: Path) -> Experiment:
    source = read_text(path)
    try:
        document = tomllib.loads(source)
        task = document.get("task", "replay" if "log" in document else "simulate")
        needed, optional = _TASKS[checks.choice("task", task, _TASKS)]
        for key in document:
            checks.choice("key", key, ("task", *needed, *optional, "policies"))
        for key in (*needed, "policies"):
            if key not in document:
                raise ValueError(f"{key} is missing")
        if not isinstance(document.get("pulls", False), bool):
            raise ValueError(f"pulls must be true or false, got {document['pulls']!r}")
        if task == "replay":
            env = _log_recipe(document["log"], path.parent)
        else:
            env = _Recipe("environment", document["environment"], _ENVIRONMENTS, path.parent)
        if not (tables := _table("policies", document["policies"])):
            raise ValueError("there is no policy: add a table for each, such as [policies.ts]")
        recipes = {
            name: _Recipe(f"policies.{name}", _with_kind(name, table), _POLICIES, path.parent)
            for name, table in tables.items()
        }
        settings = {key: document[key] for key in ("horizon", *optional) if key in document}
        if "targets" in settings:
            _table("targets", settings["targets"])
        world, built = env.build(), {name: recipe.build() for name, recipe in recipes.items()}
        return Experiment(path, world, built, settings, task)
    except (ValueError, RecursionError) as error:
        raise FileError(path, None, str(error)) from None


def _with_kind(name: str, table: Any) -> Any:
    """Give a policy's table its name as its default kind, if a kind has that name."""
    is_named = isinstance(table, dict) and _spelt_as_function(name) in _POLICIES
    return {"kind": name} | table if is_named else table


def _spelt_as_function(kind: Any) -> Any:
    return re.sub("[- ]", "_", kind.lower()) if isinstance(kind, str) else kind


def _log_recipe(table: Any, base: Path) -> "_Recipe":
    if refused := _table("log", table).keys() & {"kind", "sweep"}:
        raise ValueError(f"[log] takes no {refused.pop()}: it names one file and its columns")
    return _Recipe("log", table | {"kind": "log"}, {"log": _relative(read_log, base)}, base)


def _relative(reader: Callable[..., Any], base: Path) -> Callable[..., Any]:
    @functools.wraps(reader)
    def read(file: str, **options: Any) -> Any:
        return reader(base / Path(file).expanduser(), **options)

    return read


def _table(where: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be a table, such as [{where}], got {value!r}")
    return value


def _axis(name: str, values: Any) -> list[Any] | Zipped:
    if isinstance(values, dict):
        axis = zipped(**values)
        return axis if len(values) > 1 else next(iter(axis.arguments.values()))
    if not isinstance(values, list):
        raise ValueError(
            f"sweep.{name} must be a list of values, or a table of lists to zip; got {values!r}"
        )
    return values


def _arguments_of(swept: dict[str, Any]) -> list[tuple[str, str]]:
    """Pair each swept argument with its name in a cell: its axis's, unless it is zipped."""
    tables = {name: x if isinstance(x, dict) else {name: x} for name, x in swept.items()}
    return [(key, key if len(x) > 1 else name) for name, x in tables.items() for key in x]


class _Recipe:
    """A recipe is a table with a `kind`, arguments that may be recipes, and a `sweep` of more."""

    def __init__(self, where: str, table: Any, kinds: Kinds, base: Path) -> None:
        given = dict(_table(where, {"kind": table} if isinstance(table, str) else table))
        self._where = where
        swept = _table(f"{where}.sweep", given.pop("sweep")) if "sweep" in given else {}
        try:
            self._make = self._function(given, kinds, base)
            self.axes = {name: _axis(name, values) for name, values in swept.items()}
            arguments = _arguments_of(swept)
            self._check_keys(given, [key for key, _ in arguments])
        except ValueError as error:
            raise ValueError(f"in [{where}]: {error}") from None
        self._parts = {
            key: _Recipe(f"{where}.{key}", value, _kinds_for(key), base)
            for key, value in given.items()
            if key in _PARTS or (key == "epsilon" and isinstance(value, dict))
        }
        self._fixed = {key: value for key, value in given.items() if key not in self._parts}
        self._made: dict[str, Any] = {}
        self._own_swept = dict(arguments)
        self._swept = list(self._own_swept.values())
        for part in self._parts.values():
            if twice := self.axes.keys() & part.axes.keys() or {*self._swept} & {*part._swept}:
                name = twice.pop()
                raise ValueError(
                    f"in [{where}]: {name} is swept twice. Give one of them an axis of another "
                    f"name, as in sweep.other = {{ {name} = [...] }}"
                )
            self.axes |= part.axes
            self._swept += part._swept

    def _function(self, given: dict[str, Any], kinds: Kinds, base: Path) -> Callable[..., Any]:
        readers = _READERS if kinds is _ENVIRONMENTS else {}
        known = {**kinds, **readers}
        if "kind" not in given:
            close = [key for key in given if difflib.get_close_matches(key.lower(), ["kind"])]
            usual = ("arms",) if "file" in given else ("bernoulli", "ts")
            example = next(kind for kind in (*usual, *known) if kind in known)
            advice = f'Add a line such as kind = "{example}". The choices are: {", ".join(known)}'
            raise ValueError(
                "kind is missing. " + (f"Is {close[0]!r} meant to be 'kind'?" if close else advice)
            )
        kind = _spelt_as_function(given.pop("kind"))
        if kind in _NEED_PYTHON:
            raise ValueError(f"the kind {kind!r} is for Python alone, and a file runs no code")
        checks.choice("kind", kind, known)
        if kind not in readers or (kind in kinds and "file" not in given):
            return kinds[kind]
        return _relative(readers[kind], base)

    def _check_keys(self, given: dict[str, Any], swept: list[str]) -> None:
        parameters = inspect.signature(self._make).parameters
        for key in (*given, *swept):
            checks.choice(
                "key",
                key,
                [*parameters, "sweep", *(["file"] if self._make.__name__ in _READERS else [])],
            )
        for key in swept:
            if key in _PARTS:
                raise ValueError(
                    f"{key} cannot be swept, only its arguments: put the sweep in its own table"
                )
            if key in given:
                raise ValueError(f"{key} has a value and is swept too")
            if swept.count(key) > 1:
                raise ValueError(f"{key} is swept twice")
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in (*given, *swept):
                raise ValueError(f"{name} is missing: add a line {name} = ...")

    def build(self) -> Any:
        return sweep(self._at, **self.axes) if self.axes else self._at()

    def _once(self, cell: dict[str, Any]) -> Any:
        """Make the part once for each cell of its own axes, so that a file is not read again."""
        own = {key: cell[key] for key in self._swept}
        if repr(own) not in self._made:
            self._made[repr(own)] = self._at(**own)
        return self._made[repr(own)]

    def _at(self, **cell: Any) -> Any:
        parts = {key: part._once(cell) for key, part in self._parts.items()}
        swept = {key: cell[name] for key, name in self._own_swept.items()}
        try:
            return self._make(**self._fixed, **parts, **swept)
        except (ValueError, TypeError) as error:
            raise ValueError(f"in [{self._where}]: {error}") from None


def _kinds_for(key: str) -> Kinds:
    if key not in _FROM_OPTAX:
        return _ENVIRONMENTS if key == "env" else _POLICIES
    import optax

    return {name: getattr(optax, name) for name in _FROM_OPTAX[key]}
