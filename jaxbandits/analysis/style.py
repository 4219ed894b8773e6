"""All plots share these colours, dashes and plain axes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .lettering import Lettering

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which suits colour blindness, without its faint yellow.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK = "#CC79A7", "#56B4E9", "#000000"
COLORS = BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK
_PLAIN_DASHES = "-", "--", ":", "-."
_RARE_DASHES = (8, 2), (4, 1, 1, 1, 1, 1), (1, 3), (3, 4), (6, 1, 3, 1)
DASHES: tuple[Any, ...] = (*_PLAIN_DASHES, *((0, pattern) for pattern in _RARE_DASHES))
MARKERS = "osD^vPX"

MOST_SERIES = 60


def axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt  # slow to import, so not before a plot

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_axes(ax: "Axes", x: object, y: object, lettering: Lettering) -> None:
    ax.set_xlabel(str(x), **lettering.properties())
    ax.set_ylabel(str(y), **lettering.properties())


def name_ticks(axis: Any, names: Sequence[str], lettering: Lettering, **style: Any) -> None:
    """Put the names at the whole numbers of an axis, or every few of them if they are many."""
    step = -(-len(names) // MOST_SERIES)
    axis.set_ticks(range(0, len(names), step), names[::step], **lettering.properties(), **style)


def looks(policies: Sequence[str], colors: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Choose a colour, dashes and a marker for each series, given the policy that it belongs to.

    Colours tell policies apart, and dashes their cells. The cells get colours too if there is only
    one policy, or if one has more of them than there are plain dashes.
    """
    from matplotlib.colors import to_hex

    taken = {to_hex(colors[policy]) for policy in policies if policy in colors}
    palette = sorted(COLORS, key=lambda color: to_hex(color) in taken)
    n_cells = Counter(policies)
    by_policy = len(n_cells) > 1 and max(n_cells.values()) <= len(_PLAIN_DASHES)
    hues: dict[str | int, str] = {}
    uses, found = Counter[str](), []
    for number, policy in enumerate(policies):
        if (color := colors.get(policy)) is None:
            next_hue = palette[len(hues) % len(palette)]
            color = hues.setdefault(policy if by_policy else number, next_hue)
        dashes = DASHES[uses[to_hex(color)] % len(DASHES)]
        uses[to_hex(color)] += 1
        marker = MARKERS[number % len(MARKERS)]
        found.append({"color": color, "linestyle": dashes, "marker": marker})
    return found
