"""The figures, colours and text that all plots share."""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from ..core import checks

Width = float | Literal["column", "page"]
Look = dict[str, Any]  # keywords of `Axes.plot`

# Okabe and Ito's palette, which suits colour blindness, without its faint yellow.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK = "#CC79A7", "#56B4E9", "#000000"
COLORS = BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK
_PLAIN_DASHES = "-", "--", ":", "-."
_RARE_DASHES = (8, 2), (4, 1, 1, 1, 1, 1), (1, 3), (3, 4), (6, 1, 3, 1)
DASHES = (*_PLAIN_DASHES, *((0, pattern) for pattern in _RARE_DASHES))
MARKERS = "osD^v><"
MOST_SERIES = 60  # fewer than there are pairs of a marker and dashes

LETTER_WIDTH = 0.55  # on average, as a fraction of the font size
_NAMED_WIDTHS = {"column": 3.25, "page": 6.75}  # inches, of a paper in two columns
_PRINTED_LABEL, _PRINTED_TICK = 9, 7.5  # points
_LONGEST_NAME = 50
_PLACEHOLDER_FONT = "Last Resort High-Efficiency"  # matplotlib's; it has a box for every character


class TrueTypeFigure(Figure):
    """A figure that is saved with TrueType fonts. Journals reject the default, Type 3."""

    def savefig(self, fname: Any, **options: Any) -> None:
        from matplotlib.backends.backend_pdf import PdfPages

        # `PdfPages` writes its fonts on closing, by the setting that holds then.
        with matplotlib.rc_context():
            if not isinstance(fname, PdfPages):
                matplotlib.rcParams["pdf.fonttype"] = matplotlib.rcParams["ps.fonttype"] = 42
            super().savefig(fname, **options)


def new_figure(size: tuple[float, float] | None = None) -> Figure:
    """Make a figure that notebooks and `plt.show()` display."""
    import matplotlib.pyplot as plt  # picks a backend, which writing files does not need

    return plt.figure(figsize=size, layout="constrained", FigureClass=TrueTypeFigure)


def axes(ax: Axes | None, *, for_print: bool = False) -> Axes:
    """Give `ax`, or new axes, the plain frame of all plots."""
    ax = new_figure().subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    if for_print:
        ax.tick_params(which="both", labelsize=_PRINTED_TICK)
        ax.xaxis.label.set_fontsize(_PRINTED_LABEL)
        ax.yaxis.label.set_fontsize(_PRINTED_LABEL)
    return ax


def in_inches(width: Width) -> float:
    if isinstance(width, str):
        return _NAMED_WIDTHS[checks.choice("width", width, _NAMED_WIDTHS)]
    if not 1.5 <= checks.number("width", width) <= 50:
        raise ValueError(f"width is in inches, from 1.5 to 50; got {width}")
    return float(width)


def small_font(ax: Axes) -> float:
    """Return the font size of legends and notes, which follows that of the axis labels."""
    return float(ax.xaxis.label.get_fontsize()) * _PRINTED_TICK / _PRINTED_LABEL


def letters_across(ax: Axes) -> float:
    """Estimate how many letters of an axis label fit the width of the axes."""
    return (
        ax.bbox.width / ax.figure.dpi * 72 / (LETTER_WIDTH * float(ax.xaxis.label.get_fontsize()))
    )


def name_axes(ax: Axes, x: str, y: str, math: bool = False) -> None:
    as_text([ax.set_xlabel(x), ax.set_ylabel(y)], math)


def name_ticks(axis: Axis, names: Sequence[str], math: bool = False, **properties: Any) -> None:
    """Put the names at the whole numbers of an axis, or every few of them if they are many."""
    step = -(-len(names) // MOST_SERIES)
    ticks = axis.set_ticks(range(0, len(names), step), names[::step], **properties)
    as_text([tick.label1 for tick in ticks], math)


def short_names(values: Iterable[object], math: bool = False) -> list[str]:
    """Round numbers and cut long names, unless that would make two of them alike."""

    def shortened(value: object, text: str) -> str:
        if isinstance(value, float):
            return f"{value:.4g}"
        is_short = math or len(text) <= _LONGEST_NAME
        return text if is_short else f"{text[: _LONGEST_NAME - 21]}…{text[-20:]}"

    values = list(values)
    whole = [" ".join(str(value).split()) or repr(str(value)) for value in values]
    short = list(map(shortened, values, whole))
    return short if len(set(short)) == len(set(whole)) else whole


def as_text(texts: Sequence[Text], math: bool = False) -> None:
    """Show users' names as typed, unless `math` is set, and in a font that has their letters."""
    letters = frozenset("".join("".join(text.get_text() for text in texts).split()))
    usual = font_manager.findfont(font_manager.FontProperties())
    families = _fonts_with(rare) if (rare := _lacking(usual, letters)) else []
    for text in texts:
        text.set(parse_math=math, fontfamily=[*text.get_fontfamily(), *families])


def _fonts_with(letters: frozenset[str]) -> list[str]:
    files = {x.name: x.fname for x in font_manager.fontManager.ttflist if x.weight == 400}
    files.pop(_PLACEHOLDER_FONT, None)
    lacks = {name: _lacking(file, letters) for name, file in sorted(files.items())}
    if missing := letters.intersection(*lacks.values()):
        warnings.warn(
            f"no installed font has the characters {''.join(sorted(missing))[:20]!r}, so they show "
            "as boxes. Install one that does, such as Noto, and clear matplotlib's font cache.",
            stacklevel=5,
        )
    # Once the boxes are asked for by name, matplotlib does not warn of each one at each draw.
    return [*(name for name in lacks if lacks[name] != letters), _PLACEHOLDER_FONT]


def _lacking(font_file: str, letters: frozenset[str]) -> frozenset[str]:
    font = font_manager.get_font(font_file)
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


def looks(policies: Sequence[str], colors: Mapping[str, str]) -> list[Look]:
    """Choose a colour, dashes and a marker for each series, given the policy that it belongs to.

    Each colour has its own marker, so that nothing is lost in greyscale. If a few policies have a
    few cells each, colours tell the policies apart and dashes the cells. Otherwise each series gets
    a colour, and that brings its own dashes too.
    """
    n_cells = Counter(policies)
    by_policy = 1 < len(n_cells) <= len(COLORS) and 1 < max(n_cells.values()) <= len(_PLAIN_DASHES)
    hues: dict[str | int, int] = {
        policy: COLORS.index(colors[policy])
        for policy in n_cells
        if isinstance(colors.get(policy), str) and colors[policy] in COLORS
    }
    free = itertools.cycle(sorted(range(len(COLORS)), key=lambda hue: hue in hues.values()))
    used, found = set(), []
    for number, policy in enumerate(policies):
        owner = policy if by_policy or policy in colors else number
        hue = hues[owner] = hues[owner] if owner in hues else next(free)
        # The rare dashes are much like "--", so that comes last as a second choice.
        own_first = sorted(DASHES, key=lambda dashes: (dashes != DASHES[hue], dashes == "--"))
        pairs = itertools.product(MARKERS[hue:] + MARKERS[:hue], DASHES if by_policy else own_first)
        marker, dashes = next(pair for pair in pairs if pair not in used)
        used.add((marker, dashes))
        found.append(
            {"color": colors.get(policy, COLORS[hue]), "linestyle": dashes, "marker": marker}
        )
    return found
