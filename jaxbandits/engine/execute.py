"""A call goes from its plan through groups and batches to its result."""

import contextlib
from collections.abc import Generator, Iterator

import numpy as np
import xarray as xr

from ..numerics.tracing import afresh
from ..storage.describe import has_code
from ..storage.folder import BatchResult, Folder
from . import dask, devices, fingerprints
from .batches import Batch, make_batches
from .compile import Compiled
from .groups import make_groups
from .options import Options
from .plan import Plan
from .play import Paddings, play, prepare, programs_that_fit
from .progress import ProgressBar
from .result import Collector
from .resuming import reusable_results
from .settings import Settings


def execute(plan: Plan, seeds: np.ndarray, options: Options) -> xr.Dataset:
    """Play the plan's runs for these seeds, apart from those that the folder already has."""
    collector = Collector(plan, seeds)
    with _tracing(plan):
        player = _Player(plan, seeds, options)
        collector.expect_metrics(player.groups)
        folder = None
        if options.folder is not None:
            folder = Folder(options.folder, fingerprints.call_of(plan, player.groups))
            play_again = None if options.trust_folder else player.play_again
            for result in reusable_results(folder, plan, seeds, play_again):
                collector.add(result)
        batches = player.batches(seeds, collector.done, are_kept=folder is not None)
        if folder is not None and batches:
            folder.note_call()
        title = options.progress if isinstance(options.progress, str) else "simulating"
        with contextlib.closing(player.play(batches, title, folder)) as results:
            for result in results:
                if folder is not None:
                    instances = fingerprints.instance_digests(plan, result.cases, result.seeds)
                    folder.keep(result._replace(instances=instances))
                collector.add(result)
    return collector.dataset(player.device)


def prepare_ahead(plan: Plan, seeds: np.ndarray) -> list[Compiled]:
    """Compile what the plan's first batch will need on this machine."""
    with _tracing(plan):
        player = _Player(plan, seeds, Options())
        batch = player.batches(seeds, np.zeros((len(plan.cases), len(seeds)), bool))[0]
        return programs_that_fit(prepare(batch, {}), player.hardware)[0]


class _Player:
    """A player plays the runs of one plan, on this machine or on Dask's workers."""

    def __init__(self, plan: Plan, seeds: np.ndarray, options: Options) -> None:
        self._plan, self._client, self._shows_bar = plan, options.client, bool(options.progress)
        self._paddings, self._workers = Paddings(), None
        self.hardware = devices.find(options.devices)
        memory = None if options.memory is None else devices.budget_in_bytes(options.memory)
        if self._client is None:
            budget, self.device = self.hardware.default_budget(), self.hardware.in_words()
        elif options.devices is not None:
            raise ValueError("devices= cannot go with client=: each worker uses its own devices")
        else:
            is_cpu, budget, self.device = dask.survey(self._client)
            self.hardware = self.hardware._replace(is_cpu=is_cpu, threads=1)
            self._workers = dask.n_threads(self._client)
        self._budget = budget if memory is None else memory
        self.groups = make_groups(plan, seeds, self.hardware, self._budget)

    def batches(
        self, seeds: np.ndarray, done: np.ndarray, *, are_kept: bool = False
    ) -> list[Batch]:
        """Cut the runs that are not `done`, which is by case and seed, into batches."""
        workers = self._workers or (1 if are_kept else None)
        return make_batches(
            self._plan, self.groups, seeds, done, self.hardware, self._budget, workers
        )

    def play(
        self, batches: list[Batch], title: str, folder: Folder | None = None
    ) -> Generator[BatchResult, None, None]:
        """Yield each batch's result as it finishes. Long runs are paused in `folder` midway."""
        total = sum(len(x.cases) * len(x.seeds) for x in batches)
        with ProgressBar(title, total, shown=self._shows_bar) as bar:
            if self._client is None:
                for batch in batches:
                    yield play(batch, self.hardware, self._paddings, bar.advance, folder)
            else:
                for result in dask.play(self._client, batches):
                    yield result
                    bar.advance(len(result.cases) * len(result.seeds))

    def play_again(self, cases: np.ndarray, seeds: np.ndarray) -> list[BatchResult]:
        """Play these cases for these seeds, to compare them with what a folder holds."""
        done = np.ones((len(self._plan.cases), len(seeds)), bool)
        done[cases] = False
        return list(self.play(self.batches(seeds, done), "checking stored runs"))


@contextlib.contextmanager
def _tracing(plan: Plan) -> Iterator[None]:
    fresh = afresh() if has_code(plan.configuration) else contextlib.nullcontext()
    with Settings.current().applied(), fresh:
        yield
