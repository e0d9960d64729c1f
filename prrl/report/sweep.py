"""The plot of a sweep."""

from math import ceil
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from prrl.report.plots import create_figure, style_axes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_COLUMNS = 3


def draw_sweep_plot(trials: pa.Table, settings: list[str], log_scaled: list[str], objective: str) -> Figure:
    """Plot the score against the trial number and against each tuned setting."""
    table, names = trials.to_pandas().query("status != 'failed'"), ["trial", *settings]
    rows, columns = ceil(len(names) / _MAX_COLUMNS), min(len(names), _MAX_COLUMNS)
    figure = create_figure(3.6 * columns, 2.8 * rows + 0.3)
    finished = table["status"] == "finished"
    groups: dict[str, tuple[Any, dict[str, Any]]] = {
        "stopped early": (~finished, {"facecolors": "none", "edgecolors": "grey"}),
        "finished": (finished, {"color": "C0"}),
        "before tuning": (table["trial"] == 0, {"color": "C1", "marker": "D"}),
    }
    for index, name in enumerate(names, start=1):
        axes, values = figure.add_subplot(rows, columns, index), table[name]
        if values.dtype.kind not in "if":
            values = values.astype(str).str.replace("$", r"\$")
        elif name in log_scaled and values.min() > 0:
            axes.set_xscale("log")
            if values.max() < 100 * values.min():  # the default tick labels would overlap
                axes.locator_params("x", subs=[1, 3])
                axes.xaxis.set_major_formatter("{x:g}")
                axes.minorticks_off()
        elif values.dtype.kind == "i":
            axes.locator_params("x", integer=True)
        for label, (mask, style) in groups.items():
            axes.scatter(values[mask], table["score"][mask], s=24, label=label, **style)
        style_axes(axes, name, objective)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
