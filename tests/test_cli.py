"""The command line."""

from pathlib import Path

import pytest
from support import ROOT, command
from typer.testing import CliRunner

from jaxbandits import cli


@pytest.fixture(autouse=True)
def _no_global_cache(monkeypatch):
    monkeypatch.setattr(cli, "cache_programs", lambda: None)


def invoke(*arguments):
    return CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)


pytestmark = pytest.mark.filterwarnings("ignore:.*left out")


@pytest.mark.slow
def test_the_command_reports_an_error_in_one_line(tmp_path):
    done = command("reproduce", "1a", "9z", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.startswith("error: unknown panel '9z'")
    assert len(done.stderr.splitlines()) == 1 and not (tmp_path / "figures").exists()


@pytest.mark.slow
def test_the_command_names_a_missing_argument():
    done = command("run")
    assert done.returncode == 2 and "Missing argument" in done.stderr


@pytest.mark.parametrize(
    "name, work",
    [("run", "run_experiment"), ("reproduce", "reproduce_many"), ("report", "write_report")],
)
def test_every_command_with_a_folder_can_trust_it(name, work, monkeypatch):
    given = {}
    monkeypatch.setattr(cli, work, lambda *_, **options: given.update(options))
    arguments = [ROOT / "docs/examples/books.toml"] if name == "run" else []
    assert invoke(name, *arguments, "--folder", "kept", "--trust-folder").exit_code == 0
    assert given["trust_folder"] is True and given["folder"] == Path("kept")
