"""Plots in the style that all reports use."""

import base64
import io
from collections.abc import Mapping
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]


def create_figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure  # slow to import, and only a run that writes a report needs it

    return Figure(figsize=(width, height), layout="constrained")


def style_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def draw_line_plot(curves: Curves, x_label: str, y_label: str) -> Figure:
    """Draw one line for each named pair of x and y values."""
    figure = create_figure(5.2, 3.2)
    axes = figure.subplots()
    lines = [axes.plot(x, y, linewidth=1.6)[0] for x, y in curves.values()]
    style_axes(axes, x_label, y_label)
    axes.locator_params("x", integer=True, min_n_ticks=3, steps=[1, 2, 5, 10])
    if len(curves) > 1:
        for label in axes.legend(lines, list(curves), frameon=False, fontsize="small").get_texts():
            label.set_parse_math(False)
    return figure


def encode_data_uri(figure: Figure) -> str:
    """Encode a figure as SVG, for the `src` attribute of an image."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
