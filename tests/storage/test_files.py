"""Saving and loading a result."""

import json

import numpy as np
import xarray as xr
from support import BERNOULLI, STORED

import jaxbandits as jb
from jaxbandits import policies as P


def test_a_result_comes_back_whole_and_opens_in_plain_xarray(tmp_path):
    grid = jb.sweep(
        lambda exact, prior: P.ts(prior=prior), exact=[False, True], prior=[(1, 1), (2, 1)]
    )
    result = jb.simulate(BERNOULLI, {"é/1": grid}, horizon=30, seeds=[2**40, 1], pulls=True)
    jb.save(result, tmp_path / "new" / "result.nc")
    xr.testing.assert_identical(jb.load(tmp_path / "new" / "result.nc"), result)
    plain = xr.load_dataset(tmp_path / "new" / "result.nc")
    assert plain.jaxbandits_format == 1 and plain.device and "jax" in json.loads(plain.versions)
    configuration = json.loads(plain.configuration)
    assert (
        configuration["horizon"] == 30
        and configuration["environment"]["settings"]["means"][0] == 0.3
    )
    assert configuration["policies"]["é/1"]["cells"][1]["prior"] == [2, 1]


def test_a_lazy_result_is_saved_with_its_values(tmp_path):
    result = jb.load(STORED / "version-1.nc")
    jb.save(result.chunk({"seed": 1}), tmp_path / "lazy.nc")
    xr.testing.assert_identical(jb.load(tmp_path / "lazy.nc"), result)


def test_a_version_1_file_opens():
    result = jb.load(STORED / "version-1.nc")
    assert dict(result.sizes) == {"policy": 2, "scale": 2, "seed": 2, "t": 2, "arm": 3}
    assert list(result.arm.values) == ["=x", "$y$", "_z"]
    np.testing.assert_allclose(
        (result["pulls"] * [0.5, 0.2, 0]).sum("arm"), result["regret"].sel(t=40), rtol=1e-6
    )
    assert list(jb.analysis.cluster_pulls(result).cluster.values) == ["é", "b"]


def test_other_files_are_refused(tmp_path, refused):
    (tmp_path / "cut.nc").write_bytes((STORED / "version-1.nc").read_bytes()[:3000])
    xr.Dataset().to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    xr.Dataset(attrs={"jaxbandits_format": 99}).to_netcdf(tmp_path / "later.nc", engine="h5netcdf")
    for name, words in {
        "cut": "damaged",
        "other": "not written by",
        "later": "upgrade",
        "none": "no file",
    }.items():
        with refused(words):
            jb.load(tmp_path / f"{name}.nc")
