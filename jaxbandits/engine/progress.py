"""A progress bar shows in terminals and notebooks. Logs and short calls get none."""

import sys
import threading
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.5


class ProgressBar:
    def __init__(self, title: str, total: float, *, shown: bool) -> None:
        self._console = Console(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            speed_estimate_period=600,
        )
        self._task = self._bar.add_task(title, total=total)
        self._finished = threading.Event()
        self._shown = shown and (self._console.is_jupyter or sys.stderr.isatty())
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._cell: Any = None

    def advance(self, amount: float) -> None:
        self._bar.advance(self._task, amount)

    def __enter__(self) -> Self:
        if self._shown:
            if self._console.is_jupyter:  # rich's own live display would need ipywidgets
                from IPython.display import display

                self._cell = display({}, raw=True, display_id=True)
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        if self._shown:
            self._painter.join()

    def _paint(self) -> None:
        if self._finished.wait(_DELAY_SECONDS):
            return
        if self._cell is None:
            with self._bar:
                while not self._finished.wait(_REFRESH_SECONDS):
                    self._bar.refresh()
            return
        while not self._finished.wait(_REFRESH_SECONDS):
            self._cell.update(self._bar.make_tasks_table(self._bar.tasks))
        self._cell.update({}, raw=True)
