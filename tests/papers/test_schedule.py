"""Panels that are simulated together are what they would be alone."""

import pytest
import xarray as xr

from jaxbandits.papers import schedule
from jaxbandits.papers.panels import PANELS


@pytest.mark.parametrize("names", schedule._FAMILIES)
def test_panels_of_a_family_differ_only_in_their_instances(names):
    family = [PANELS[name] for name in names]
    assert len({(x.policy_names, x.horizon, x.seeds, x.record) for x in family}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("names", [("1d", "1f", "1b"), ("2b", "2a")])
def test_each_panel_gets_its_own_runs_on_its_own_axes(names):
    panels = [
        PANELS[name]._replace(horizon=60, policy_names=PANELS[name].policy_names[:1])
        for name in names
    ]
    for panel, result in zip(panels, schedule.simulated(panels, "published", 2), strict=True):
        alone = panel.simulate("published", 2)
        xr.testing.assert_identical(result.drop_attrs(deep=False), alone.drop_attrs(deep=False))
