"""What the package may import. The layers themselves are held by import-linter."""

import ast
import graphlib

import grimp
from support import ROOT


def dotted_names(path):
    """Every name that a file imports absolutely, and every chain of attributes in it."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def is_private_to_jax(name):
    package, *parts = name.partition("(")[0].split(".")
    is_private = any(part.startswith("_") and not part.endswith("__") for part in parts)
    return package in ("jax", "jaxlib") and is_private


def test_nothing_private_to_jax_is_used():
    used = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in (ROOT / "jaxbandits").rglob("*.py")
        for name in dotted_names(path)
        if is_private_to_jax(name)
    ]
    assert used == []


def test_imports_form_no_circle_even_under_type_checking():
    graph = grimp.build_graph("jaxbandits", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = graphlib.TopologicalSorter(imports).static_order()  # a CycleError names the circle
    assert set(order) == graph.modules
