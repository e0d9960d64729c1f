"""The report of a content run."""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from prrl.content.columns import sort_unique
from prrl.content.experiment import ExperimentResult
from prrl.content.frames.graph import Frames
from prrl.content.labelling.matching import MatchKind
from prrl.content.rules.patterns import format_key_path
from prrl.report.page import render_page
from prrl.report.plots import draw_line_plot, encode_data_uri

_EXAMPLES = 6
_EXAMPLE_CHARACTERS = 2000
_FACTS_PER_MARK = 6
_PLOT_NAMES = "best fitness", "mean fitness"


@dataclass
class _Span:
    """A span of a text, with the facts that it is evidence for."""

    text: str
    facts: list[str]
    learned: bool


def render_content_report(frames: Frames, experiment: ExperimentResult, note: str | None = None) -> str:
    rule_set, labelling, history = (
        experiment.learned.rule_set,
        experiment.labelling,
        experiment.learned.history,
    )
    found = sorted(labelling.verbalisations if labelling else [], key=lambda v: (v.path, -v.t))
    return render_page(
        "content.html",
        note=note,
        frames=frames,
        experiment=experiment,
        rule_set=rule_set,
        plots={
            name: _plot_history(history[:, :, i], name) for i, name in enumerate(_PLOT_NAMES) if len(history)
        },
        verbalisations={
            format_key_path(tuple(path)): list(group) for path, group in groupby(found, lambda v: v.path)
        },
        examples=_sample_examples(frames, labelling.evidence) if labelling else {},
    )


def _plot_history(history: np.ndarray, name: str) -> str:
    curves = {f"island {i}": (np.arange(1, len(line) + 1), line) for i, line in enumerate(history, 1)}
    return encode_data_uri(draw_line_plot(curves, "generation", name))


def _sample_examples(frames: Frames, evidence: np.ndarray) -> dict[str, list[_Span]]:
    """Return evenly spaced example texts by frame id."""
    evidence_frame = frames.frame[evidence["node"]]
    mentioning = sort_unique(evidence_frame)
    sampled = mentioning[:: max(1, len(mentioning) // _EXAMPLES)][:_EXAMPLES]
    texts = frames.texts.get_substrings(
        sampled, np.zeros_like(sampled), np.full_like(sampled, _EXAMPLE_CHARACTERS + 1)
    )
    return {
        frames.ids[frame]: _split_spans(frames, text, evidence[evidence_frame == frame])
        for frame, text in zip(sampled, texts, strict=True)
    }


def _split_spans(frames: Frames, text: str, evidence: np.ndarray) -> list[_Span]:
    if len(text) > _EXAMPLE_CHARACTERS:
        text, evidence = text[:_EXAMPLE_CHARACTERS] + "…", evidence[evidence["end"] <= _EXAMPLE_CHARACTERS]
    spans = []
    for start, end in pairwise(np.unique([0, len(text), *evidence["start"], *evidence["end"]])):
        covering = evidence[(evidence["start"] <= start) & (evidence["end"] >= end)][:_FACTS_PER_MARK]
        pairs = zip(frames.get_pointers(covering["node"]), frames.value[covering["node"]], strict=True)
        facts = [f"{pointer} = {frames.values[value][:80]}" for pointer, value in pairs]
        spans.append(_Span(text[start:end], facts, MatchKind.LEARNED in covering["kind"]))
    return spans
