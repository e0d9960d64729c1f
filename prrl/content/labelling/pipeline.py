"""The labelling pipeline: exact match and the statistical pipeline alternate until convergence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prrl.content.config import ContentConfig
from prrl.content.frames.graph import Frames
from prrl.content.labelling.clusters import build_clusters
from prrl.content.labelling.collectives import run_collective
from prrl.content.labelling.incidence import Incidence
from prrl.content.labelling.labeller import Labeller
from prrl.content.labelling.queries import build_shard_inputs, encode_pair
from prrl.content.labelling.spellings import Phrase
from prrl.content.labelling.verbalisations import Verbalisation, find_verbalisations, mark_unique_texts
from prrl.content.selections import Labels
from prrl.distributed.worker_group import LocalRuntime, Runtime
from prrl.io.checkpoint import Checkpoint, State
from prrl.utils.progress import track


@dataclass
class LabellingResult:
    labels: Labels
    exact_labels: Labels
    """From exact match alone, with no verbalisations and no disambiguation."""
    evidence: np.ndarray
    """The best mention of each mentioned value, in document order. See `EVIDENCE`."""
    verbalisations: list[Verbalisation]
    spurious_matches: int


def label_frames(
    frames: Frames,
    config: ContentConfig,
    runtime: Runtime | None = None,
    checkpoint: Checkpoint | None = None,
) -> LabellingResult:
    """Find the facts that each frame's text mentions.

    Args:
        frames: Frames whose texts are on the workers of `runtime`.
        config: Provides `labelling` and `seed`.
        runtime: Runs the t-tests. Defaults to the current process.
        checkpoint: Stores the verbalisations after each round.

    Returns:
        The labels, their evidence and the verbalisations.
    """
    settings, runtime, checkpoint = config.labelling, runtime or LocalRuntime(), checkpoint or Checkpoint()
    workers = frames.texts.shards.derive_group(
        Labeller, ((shard, settings) for shard in build_shard_inputs(frames, config.seed))
    )
    run_collective(workers, Labeller.find_values)
    exact_labels = _build_labels(frames, run_collective(workers, Labeller.collect_evidence))
    spurious = run_collective(workers, Labeller.disambiguate)

    unique_texts = mark_unique_texts(frames.texts)
    present = Incidence.stack(workers.run_all(Labeller.get_present_pairs)).mask_rows(unique_texts)
    clusters = build_clusters(frames, present, settings.min_cluster)
    saved = checkpoint.latest.values["rounds"] if checkpoint.latest else []
    rounds = [[Verbalisation(**fields) for fields in found] for found in saved]
    for round_index in track(range(settings.max_rounds), "Finding verbalisations"):
        if round_index == len(rounds):
            found = find_verbalisations(
                frames, clusters, unique_texts, workers, runtime, settings, round_index + 1
            )
            # A term whose matches were all spurious stays unexplained, and would be found in every round.
            known = {(*v.path, *v.values, *v.words) for earlier in rounds for v in earlier}
            rounds.append([v for v in found if (*v.path, *v.values, *v.words) not in known])
            checkpoint.save(State({"rounds": [[*map(vars, found)] for found in rounds]}))
        if not rounds[round_index]:
            break
        workers.run_all(Labeller.find_verbalisations, _index_phrases(frames, rounds[round_index]))
        spurious = run_collective(workers, Labeller.disambiguate)

    evidence = run_collective(workers, Labeller.collect_evidence)
    return LabellingResult(
        labels=_build_labels(frames, evidence),
        exact_labels=exact_labels,
        evidence=np.concatenate(evidence),
        verbalisations=[verbalisation for found in rounds for verbalisation in found],
        spurious_matches=sum(spurious),
    )


def _index_phrases(frames: Frames, verbalisations: Sequence[Verbalisation]) -> dict[int, Phrase]:
    paths = {path: code for code, path in enumerate(frames.paths)}
    return {
        encode_pair(paths[tuple(found.path)], frames.value_codes[value]): tuple(found.words)
        for found in verbalisations
        for value in found.values
    }


def _build_labels(frames: Frames, evidence: Sequence[np.ndarray]) -> Labels:
    target = np.zeros(len(frames.facts))
    for shard in evidence:
        target[shard["fact"]] = 1
    return Labels(target, frames.has_text)
