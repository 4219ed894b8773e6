"""Results are netCDF files, written so that a crash leaves the old file or the new one."""

import contextlib
import io
import os
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import xarray as xr

FORMAT_VERSION = 1
_FORMAT_KEY = "jaxbandits_format"

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic(path: PathLike, *, if_free: Path | None = None) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once all of it is on disk.

    It is called `if_free` instead if it can claim that name, which only one process can.
    """
    path = Path(path)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if if_free is not None:
            with contextlib.suppress(OSError):  # the name is taken, or the disk has no links
                if_free.hardlink_to(draft)
                return
        draft.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def writable_folder(path: PathLike) -> Path:
    """Make the folder and prove that it takes a file, before the work that would fill it."""
    folder = Path(path).expanduser()
    trial = folder / f".{uuid.uuid4().hex}.part"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            trial.write_bytes(b"trial")
        finally:
            trial.unlink(missing_ok=True)
    except OSError as error:
        raise _cannot_write(folder, error) from error
    return folder


def _cannot_write(path: Path, error: OSError) -> OSError:
    reason = (
        "a file is in the way" if isinstance(error, FileExistsError) else error.strerror or error
    )
    return type(error)(f"cannot write to {path}: {reason}. What was stored before is unharmed.")


def save(result: xr.Dataset, path: PathLike) -> None:
    """Write a result as netCDF, which `xarray.open_dataset` reads without this package.

    Args:
        result: What `simulate`, `identify` or `replay` gave, or any part of it.
        path: The file. Its folder is made if need be, and a failed write leaves an old file whole.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> result = jb.simulate(env, jb.policies.ts(), horizon=100, seeds=8)
        >>> jb.save(result, "results/ts.nc")
    """
    if not isinstance(result, xr.Dataset):
        raise TypeError(f"save takes a result and then a path, got {type(result).__name__} first")
    path = Path(path).expanduser()
    writable_folder(path.parent)
    # In memory first, since HDF5 does not recover from a write that fails. The lock is given
    # because xarray would otherwise ask a running Dask client for one, and fail on a buffer.
    encoded, result = io.BytesIO(), result.compute()  # the store would leave lazy values unwritten
    with xr.backends.H5NetCDFStore.open(encoded, mode="w", lock=threading.Lock()) as store:
        result.drop_encoding().assign_attrs({_FORMAT_KEY: FORMAT_VERSION}).dump_to_store(store)
    with atomic(path) as file:
        file.write(encoded.getbuffer())


def load(path: PathLike) -> xr.Dataset:
    """Read a result that `save` wrote, in this release or an earlier one.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> result = jb.simulate(env, jb.policies.ts(), horizon=100, seeds=8)
        >>> jb.save(result, "ts.nc")
        >>> jb.load("ts.nc").equals(result)
        True
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        result = xr.load_dataset(path, engine="h5netcdf")
    except OSError as error:
        raise ValueError(f"{path} is not a netCDF file, or is damaged: {error}") from error
    require_known_format(path, result.attrs.pop(_FORMAT_KEY, None), FORMAT_VERSION)
    return result


def require_known_format(path: Path, version: int | None, newest: int) -> None:
    if version is None:
        raise ValueError(f"{path} was not written by jaxbandits")
    if version > newest:
        raise ValueError(
            f"{path} has format {version}, newer than this release's {newest}: upgrade"
        )
