"""The examples in the docstrings run, and print what they show."""

import doctest
import importlib
import pkgutil

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb

PREDEFINED = {"jb": jb, "np": np, "jnp": jnp, "jax": jax, "pd": pd}


def docstrings_with_examples():
    for module in pkgutil.walk_packages(jb.__path__, "jaxbandits."):
        if module.name != "jaxbandits.__main__":  # importing it runs the command
            found = doctest.DocTestFinder().find(
                importlib.import_module(module.name), globs=PREDEFINED
            )
            yield from (docstring for docstring in found if docstring.examples)


@pytest.mark.slow
@pytest.mark.usefixtures("cache_off_again")
@pytest.mark.parametrize(
    "docstring", list(docstrings_with_examples()), ids=lambda docstring: docstring.name
)
def test_an_example_prints_what_it_shows(docstring, tmp_path, monkeypatch, usual_forms):
    monkeypatch.chdir(tmp_path)
    flags, report = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, []
    runner = doctest.DocTestRunner(verbose=False, optionflags=flags)
    assert not runner.run(docstring, out=report.append).failed, "".join(report)
