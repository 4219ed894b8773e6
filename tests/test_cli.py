"""The command line."""

import pytest
from support import command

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
