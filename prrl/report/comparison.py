"""The report of `prrl compare`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from prrl.report.page import render_page
from prrl.report.plots import draw_line_plot, encode_data_uri
from prrl.selector.baselines import BEST, PAPER, REINFORCE, UNCONSTRAINED

HEADINGS = {
    "kept": "Kept",
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "noise_f1": "Noise F1",
    "null_kept": "NA kept",
    "null_auroc": "NA AUROC",
    "null_accuracy": "NA accuracy",
    "test_auc": "Test AUC",
    "episodes": "Episodes",
}


def format_comparison_table(
    table: pd.DataFrame, *, deviations: bool = True
) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows. A cell is the mean, with its standard deviation if `deviations`."""
    metrics = [name for name in HEADINGS if name in table.columns]

    def format_cell(mean: float, deviation: float, decimals: int) -> str:
        if np.isnan(mean):
            return ""
        return f"{mean:.{decimals}f}" + (
            f" ± {deviation:.{decimals}f}" if deviations and np.isfinite(deviation) else ""
        )

    rows = [
        [
            str(method),
            *(format_cell(row[m, "mean"], row[m, "std"], 1 if m == "episodes" else 3) for m in metrics),
        ]
        for method, row in table.iterrows()
    ]
    return ["Method", *map(HEADINGS.__getitem__, metrics)], rows


def render_comparison_report(
    table: pd.DataFrame, records: list[dict[str, Any]], recalls: np.ndarray, notes: list[str]
) -> str:
    def draw_plot(curve: str, methods: Sequence[str], x_label: str, y_label: str) -> str | None:
        lines = {}
        for method in methods:
            if curves := [
                r["curves"][curve] for r in records if r["method"] == method and curve in r["curves"]
            ]:
                values = np.mean(curves, axis=0)
                lines[method] = recalls if curve == "precision" else np.arange(len(values)) + 1, values
        return encode_data_uri(draw_line_plot(lines, x_label, y_label)) if lines else None

    selections = [method for method in table.index if not method.startswith(f"{BEST} ")]
    plots = {
        "The paper's reward": draw_plot("reward", [REINFORCE, PAPER], "Episode", "Reward per bag"),
        "The label model reward": draw_plot("reward", [UNCONSTRAINED, BEST], "Episode", "Reward per bag"),
        "Each policy alone, without Eq. 6": draw_plot(
            "accuracy", [REINFORCE, PAPER, UNCONSTRAINED, BEST], "Episode", "Accuracy"
        ),
        "Classifiers trained on each selection": draw_plot("precision", selections, "Recall", "Precision"),
    }
    header, rows = format_comparison_table(table)
    seed_count = len({record["seed"] for record in records})
    return render_page(
        "comparison.html", header=header, rows=rows, plots=plots, notes=notes, seed_count=seed_count
    )
