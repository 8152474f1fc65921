"""Figures, drawn without a display, as PNG."""

import io
import math
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Curve = Mapping[int, Sequence[float]]  # each seed's value, by update
MARKED_POINTS = 12
PLAIN_TEXT = mpl.rc_context({"text.parse_math": False})  # users' names may hold `$`


@PLAIN_TEXT
def plot_scores(title: str, groups: Mapping[str, Mapping[str, float]]) -> bytes:
    """A bar per name, coloured by its group."""
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    for group, scores in groups.items():
        axes.bar_label(axes.barh(list(scores), list(scores.values()), label=group), fmt=" %.0f")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set(title=title, xlabel="score (0 is random, 100 the expert)")
    figure.legend(loc="outside lower center", ncols=len(groups), frameon=False)
    return _png(figure)


@PLAIN_TEXT
def plot_curves(panels: Mapping[str, Mapping[str, Curve]]) -> bytes:
    """A panel per task and a line per method, with a band of one standard deviation."""
    figure, grid = _grid(list(panels))
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    lines = {}
    for axes, curves in zip(grid, panels.values(), strict=True):
        axes.set_xlabel("updates")
        for name, curve in curves.items():
            steps, index = sorted(curve), names.index(name)
            mean, std = (np.array([f(curve[step]) for step in steps]) for f in (np.mean, np.std))
            marker = "os^D"[index // 10 % 4] if len(steps) <= MARKED_POINTS else ""
            (lines[name],) = axes.plot(steps, mean, marker=marker, color=f"C{index}")
            axes.fill_between(steps, mean - std, mean + std, color=f"C{index}", alpha=0.15)
    if any(names):
        figure.legend(lines.values(), lines.keys(), loc="outside right upper", frameon=False)
    return _png(figure)


@PLAIN_TEXT
def plot_boxes(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> bytes:
    """A box per group, with whiskers at the 5th and 95th percentiles."""
    figure, grid = _grid(list(panels))
    for axes, groups in zip(grid, panels.values(), strict=True):
        axes.boxplot(
            list(groups.values()), tick_labels=list(groups), whis=(5, 95), showfliers=False
        )
    return _png(figure)


@PLAIN_TEXT
def plot_percentiles(groups: Mapping[str, Sequence[float]]) -> bytes:
    """A box per group, from its 5th, 25th, 50th, 75th and 95th percentiles."""
    figure, (axes,) = _grid([""])
    parts = ("whislo", "q1", "med", "q3", "whishi")
    boxes = [dict(zip(parts, values, strict=True), label=name) for name, values in groups.items()]
    axes.bxp(boxes, showfliers=False)
    axes.set(ylim=(0, 1), ylabel="step score")
    return _png(figure)


def _grid(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    columns = min(3, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(4 * columns + 2, 3 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n, title=t) for n, t in enumerate(titles, 1)]


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()
