"""The package as users install it, outside the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


def run(*line, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, line)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_and_a_git_url_both_work(tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip, jaxbandits = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/jaxbandits"
    run(pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert all(name.startswith("jaxbandits") for name in zipfile.ZipFile(wheel).namelist())
    run(pip, "install", "--no-compile", wheel, cwd=tmp_path)
    assert "1c agrees" in run(jaxbandits, "reproduce", "1c", cwd=tmp_path)
    assert "Wrote" in run(jaxbandits, "run", ROOT / "docs/examples/books.toml", cwd=tmp_path)
    if (ROOT / ".git").exists():  # an unpacked archive has no history to install from
        run(pip, "install", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}", cwd=tmp_path)
        assert "1c agrees" in run(jaxbandits, "reproduce", "1c", cwd=tmp_path)
