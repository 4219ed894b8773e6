"""Writes the report: one self-contained HTML page, with the claims, the controls and the panels."""

import base64
import io
import json
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from ..analysis.pulls import best_arm_rate
from ..core import checks
from ..plotting import legends, style
from ..plotting.curves import plot
from ..storage.files import atomic, writable_folder
from . import claims, controls, drawing
from .evidence import Evidence
from .panels import PANELS, POSTER, VARIANTS
from .reproduce import judged

_SPLITS = {"uniform": drawing.COLORS["U-CUCB"], "weighted": drawing.COLORS["U-CUCB-weighted"]}


class _Picture(NamedTuple):
    png: str  # in base 64
    description: str
    is_wide: bool
    caption: str = ""
    verdict: str = ""


def write_report(path: Path, seeds: int | None = None, **options: Any) -> None:
    if seeds is not None:
        checks.integer("seeds", seeds, low=2)
    if path.is_dir():
        raise ValueError(
            f"{path} is a folder: give the name of the page, such as {path / 'report.html'}"
        )
    writable_folder(path.parent)
    evidence, findings = Evidence(seeds, **options), {}
    topics, not_testable = claims.read_claims()
    for topic, own in topics.items():
        print(f"Testing {len(own)} claims: {topic.lower()}", file=sys.stderr, flush=True)
        findings[topic] = [(claim, claims.tested(claim, evidence)) for claim in own]
    print("Playing controls that know nothing of the clusters", file=sys.stderr, flush=True)
    played = [controls.compared(x, seeds or controls.SEEDS, **options) for x in controls.cases()]
    short, long = [each[0] for each in played], [each[1] for each in played if each[1:]]
    made_with = evidence.result("1a").attrs
    template = (files(__package__) / "report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        tally=Counter(x.verdict for own in findings.values() for _, x in own).most_common(),
        findings=findings,
        ranges=claims.RANGES,
        not_testable=not_testable,
        control_seeds=seeds or controls.SEEDS,
        controls_in_words=controls.in_words(short),
        short_controls=short,
        long_controls=long,
        control_curves=map(_control_curves, long),
        epsilons=(_epsilons(name, evidence) for name in POSTER),
        panels=_panels(evidence, options),
        versions=json.loads(made_with["versions"]),
        device=made_with["device"],
    )
    with atomic(path) as file:
        file.write(page.encode())


def _picture(figure: Figure, description: str, caption: str = "", verdict: str = "") -> _Picture:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    png, (width, height) = base64.b64encode(buffer.getvalue()).decode(), figure.get_size_inches()
    return _Picture(png, description, width > 1.5 * height, caption, verdict)


def _control_curves(comparison: controls.Comparison) -> _Picture:
    figure, case = Figure((4.6, 4.8), layout="constrained"), comparison.case
    ax = plot(comparison.result, ax=figure.subplots(), legend="below", log="xy")
    ax.set_title(f"{case.panel}, {case.setting}", loc="left", fontsize="medium")
    return _picture(figure, f"Controls on panel {case.panel}")


def _panels(evidence: Evidence, options: dict[str, Any]) -> Iterator[_Picture]:
    for panel in PANELS.values():
        for variant in VARIANTS if panel.has_variants() else VARIANTS[:1]:
            result = evidence.result(panel.name, variant).isel(seed=slice(panel.seeds))
            verdict, _, note = judged(panel, variant, result, **options)[1]
            figure = Figure(drawing.size_of(panel), layout="constrained")
            drawing.draw(figure, panel, variant, result)
            yield _picture(figure, f"Panel {panel.name}, {variant}", note, verdict)


def _epsilons(name: str, evidence: Evidence) -> _Picture:
    """Draw regret against ε, beside how often a run ends up seldom playing the best arm."""
    result, figure = evidence.epsilons(name), Figure((8.4, 4.2), layout="constrained")
    dropped = (best_arm_rate(result).isel(t=-1) < 0.1).mean("seed")
    left, right = figure.subplots(1, 2)
    colors = _SPLITS | {"UCB": drawing.COLORS["UCB"]}
    plot(result, "epsilon", colors=colors, ax=left, legend="below", log="y").set(xlabel="ε")
    left.set_title(PANELS[name].title, loc="left", fontsize="medium")
    sentences = []
    for split, color in _SPLITS.items():
        rate = dropped.sel(policy=split)
        right.plot(rate.epsilon, rate, "o-", markersize=3.5, color=color, label=split)
        if (rate > 0).any():
            first = rate[rate > 0][0]
            where = f"from ε = {float(first.epsilon):g}, in {float(first):.1%} of runs"
        else:
            where = f"in no run, up to ε = {float(rate.epsilon[-1]):g}"
        sentences.append(f"The {split} split drops the best arm {where}.")
    style.axes(right).set(xlabel="ε", ylabel="runs that drop the best arm", ylim=(-0.03, 1.03))
    legends.for_axes(right, place="below")
    return _picture(figure, f"Regret against ε on {PANELS[name].title}", " ".join(sentences))
