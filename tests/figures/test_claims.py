"""The verdicts on the papers' claims, and the report."""

import re

import numpy as np
import pytest
from support import command

from jaxbandits.figures import inference
from jaxbandits.figures.claims import CLAIMS
from jaxbandits.figures.inference import LESS, SAME, Ratio


def test_verdicts_follow_the_data():
    base, noise = 100 + np.random.default_rng(0).normal(size=(2, 200)) * 10

    def verdict(claimed, *factors, **options):
        cases = {str(place): Ratio((factor * noise, base)) for place, factor in enumerate(factors)}
        return inference.judge(cases, claimed, **options).verdict

    assert [verdict(LESS, factor) for factor in (0.9, 1, 1.1)] == [
        "holds",
        "undecided",
        "does not hold",
    ]
    assert [verdict(SAME, factor) for factor in (1, 1.1, 1.3)] == [
        "holds",
        "undecided",
        "does not hold",
    ]
    assert (
        verdict(LESS, 0.9, 0.9, 1.1) == "does not hold"
        and verdict(LESS, 0.9, 0.9, 1.1, majority=True) == "holds"
    )


@pytest.mark.slow
def test_intervals_cover_the_true_ratio():
    samples = np.random.default_rng(0).gamma(4, size=(100, 2, 60))
    effects = [
        inference.judge({"": Ratio((2 * top, bottom))}, LESS).effects[0] for top, bottom in samples
    ]
    assert sum(effect.low < 2 < effect.high for effect in effects) >= 96


@pytest.mark.slow
def test_the_report_is_one_self_contained_page(tmp_path):
    done = command("report", "--seeds", 20, "--out", tmp_path / "page.html")
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    verdicts = re.findall(r'<tr><td><span class="verdict [a-z-]+">([a-z ]+)</span>', page)
    assert len(verdicts) == sum(map(len, CLAIMS.values())) and set(verdicts) == {
        "holds",
        "does not hold",
        "undecided",
    }
    assert page.count('src="data:image/png') == page.count("src=") == 16 + 6 + 4
    assert not re.search(r'href="(?!#)', page) and "(nan" not in page
