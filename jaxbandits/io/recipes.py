"""Makes environments and policies from TOML tables, which can name only what is listed here."""

import difflib
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .. import envs, policies
from ..core import checks
from ..engine.sweep import Zipped, sweep, zipped
from .readers.arms import read_arms
from .readers.duels import read_duels
from .readers.latent import read_latent
from .readers.matrix import read_reward_matrix, read_sequence
from .text import blamed

Toml: TypeAlias = Any  # a value as a user typed it, not yet checked
Part: TypeAlias = Any  # an environment, a policy, a log, a table of counts or a part of optax
TomlTable = dict[str, Toml]
Maker = Callable[..., Part]
Kinds = Mapping[str, Maker]

NEED_PYTHON = (
    "custom",
    "generated",
    "clusters_from_features",
    "stateful",
    "of",
    "function",
    "python",
    "neural_greedy",
    "neural_linear",
)
ENVIRONMENTS: Kinds = {
    name: getattr(envs, name) for name in envs.__all__ if name not in NEED_PYTHON
}
READERS: Kinds = {
    "arms": read_arms,
    "reward_matrix": read_reward_matrix,
    "latent": read_latent,
    "sequence": read_sequence,
    "duels": read_duels,
}
POLICIES: Kinds = {
    name: getattr(policies, name)
    for name in policies.__all__
    if name.islower() and name not in NEED_PYTHON
}
# These arguments are tables themselves, or for `policies` a list of them.
_PARTS = ("env", "rule", "policy", "policies", "optimizer")
_FROM_OPTAX = {
    "optimizer": ("sgd", "adam", "adagrad", "rmsprop"),
    "epsilon": ("linear_schedule", "exponential_decay", "cosine_decay_schedule"),
}


def spelt_as_function(kind: Toml) -> Toml:
    return re.sub("[- ]", "_", kind.lower()) if isinstance(kind, str) else kind


def relative(reader: Maker, base: Path) -> Maker:
    """Make a reader look for its files beside the experiment."""

    @functools.wraps(reader)
    def read(file: str, **options: Toml) -> Part:
        if isinstance(options.get("features"), str):
            options["features"] = base / Path(options["features"]).expanduser()
        return reader(base / Path(file).expanduser(), **options)

    return read


def require_table(where: str, value: Toml) -> TomlTable:
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be a table, such as [{where}], got {value!r}")
    return value


class Recipe:
    """A function to call with parts that are recipes too, once or for each cell of a grid.

    Args:
        where: The name of its table, for errors.
        swept: Its table `sweep`. The grid has those axes, and then those of the parts.
    """

    def __init__(
        self, where: str, make: Maker, parts: dict[str, "Recipe"], swept: TomlTable
    ) -> None:
        self._where, self._make, self._parts = f"in [{where}]", make, parts
        self._arguments, self._made = dict(_arguments_of(swept)), dict[str, Part]()
        self._in_cell: set[str] = set(self._arguments.values())
        with blamed(self._where):
            self.axes: TomlTable = {name: _axis(name, values) for name, values in swept.items()}
            for part in parts.values():
                for name in self.axes.keys() & part.axes.keys() or self._in_cell & part._in_cell:
                    raise ValueError(
                        f"{name} is swept twice. Give one of them an axis of another name, as in "
                        f"sweep.other = {{ {name} = [...] }}"
                    )
                self.axes |= part.axes
                self._in_cell |= part._in_cell

    def build(self) -> Part:
        return sweep(self._at, **self.axes) if self.axes else self._at()

    def _at(self, /, **cell: Toml) -> Part:
        """Make it once for each cell of its own axes, so that a file is not read again."""
        if (key := repr([cell[name] for name in self._in_cell])) not in self._made:
            parts = {name: part._at(**cell) for name, part in self._parts.items()}
            swept = {argument: cell[name] for argument, name in self._arguments.items()}
            with blamed(self._where):
                self._made[key] = self._make(**parts, **swept)
        return self._made[key]


def read_recipe(where: str, table: Toml, kinds: Kinds, base: Path) -> Recipe:
    """Read a table with a `kind`, arguments that may be such tables, and a `sweep` of more."""
    given = dict(require_table(where, {"kind": table} if isinstance(table, str) else table))
    swept = require_table(f"{where}.sweep", given.pop("sweep", {}))
    with blamed(f"in [{where}]"):
        make = _function(given, kinds, base)
        _check_keys(make, given, [key for key, _ in _arguments_of(swept)])
    parts = {
        key: _part(f"{where}.{key}", key, given.pop(key), base)
        for key, value in list(given.items())
        if key in _PARTS or (key == "epsilon" and isinstance(value, dict))
    }
    return Recipe(where, functools.partial(make, **given), parts, swept)


def _part(where: str, key: str, value: Toml, base: Path) -> Recipe:
    """Read an argument that is a table or, for `policies`, a list of them."""
    if key != "policies":
        return read_recipe(where, value, _kinds_for(key), base)
    if not isinstance(value, list):
        raise ValueError(f'{where} must be a list of kinds or tables, such as ["ts", "ucb1"]')
    parts = {str(i): read_recipe(f"{where}.{i}", x, POLICIES, base) for i, x in enumerate(value)}
    return Recipe(where, lambda **made: list(made.values()), parts, {})


def _function(given: TomlTable, kinds: Kinds, base: Path) -> Maker:
    """Take the `kind` out of a table, and return the function that it names."""
    readers = READERS if kinds is ENVIRONMENTS else {}
    known = {**kinds, **readers}
    if "kind" not in given:
        for key in (key for key in given if difflib.get_close_matches(key.lower(), ["kind"])):
            raise ValueError(f"kind is missing. Is {key!r} meant to be 'kind'?")
        usual = ("arms",) if "file" in given else ("bernoulli", "ts")
        example = next(kind for kind in (*usual, *known) if kind in known)
        advice = f'Add a line such as kind = "{example}". The choices are: {", ".join(known)}'
        raise ValueError(f"kind is missing. {advice}")
    kind = spelt_as_function(given.pop("kind"))
    if kind in NEED_PYTHON:
        raise ValueError(f"the kind {kind!r} is for Python alone, and a file runs no code")
    checks.choice("kind", kind, known)
    if kind not in readers or (kind in kinds and "file" not in given):
        return kinds[kind]
    return relative(readers[kind], base)


def _check_keys(make: Maker, given: TomlTable, swept: list[str]) -> None:
    parameters = inspect.signature(make).parameters
    known = [*parameters, "sweep", *(["file"] if make.__name__ in READERS else [])]
    for key in (*given, *swept):
        checks.choice("key", key, known)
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


def _axis(name: str, values: Toml) -> list[Toml] | Zipped:
    if isinstance(values, dict):
        axis = zipped(**values)
        return axis if len(values) > 1 else next(iter(axis.arguments.values()))
    if not isinstance(values, list):
        raise ValueError(
            f"sweep.{name} must be a list of values, or a table of lists to zip; got {values!r}"
        )
    return values


def _arguments_of(swept: TomlTable) -> list[tuple[str, str]]:
    """Pair each swept argument with its name in a cell: its axis's, unless it is zipped."""
    tables = {name: x if isinstance(x, dict) else {name: x} for name, x in swept.items()}
    return [(key, key if len(x) > 1 else name) for name, x in tables.items() for key in x]


def _kinds_for(key: str) -> Kinds:
    if key not in _FROM_OPTAX:
        return ENVIRONMENTS if key == "env" else POLICIES
    import optax

    return {name: getattr(optax, name) for name in _FROM_OPTAX[key]}
