"""Progress in a terminal and in a log."""

import os
import re
import signal
import subprocess
import sys

import pytest
from support import BERNOULLI

import jaxbandits as jb
from jaxbandits import policies as P

ENDLESS = """
import signal, jaxbandits as jb
signal.signal(signal.SIGINT, signal.default_int_handler)
jb.simulate(jb.envs.strong_dominance(), jb.policies.ts(), horizon=2 * 10**9, seeds=1)
"""


@pytest.mark.slow
def test_a_terminal_shows_progress_and_ctrl_c_stops_one_long_run():
    """Left alone the run would take half an hour, so the generous wait times nothing."""
    screen, terminal = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", ENDLESS], stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    try:
        shown = b""
        while not re.search(rb"simulating.*%.*\d:\d\d:\d\d", shown):
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait(timeout=120) != 0
    finally:
        process.kill()
        os.close(screen)


@pytest.mark.slow
def test_a_log_gets_no_progress_bar(capfd):
    jb.simulate(BERNOULLI, P.ts(), horizon=10**6, seeds=10)
    assert capfd.readouterr() == ("", "")
