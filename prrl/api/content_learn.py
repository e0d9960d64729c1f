"""Label facts from texts, and learn content selection rules."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from prrl.content.config import ContentConfig
from prrl.content.experiment import ExperimentResult, run_experiment
from prrl.content.frames.graph import Frames
from prrl.content.frames.reader import format_fields, read_frames
from prrl.content.frames.records import get_source_path, is_directory
from prrl.content.garbage_collection import pause_garbage_collection
from prrl.content.generator import PLANTED_RULES, generate_frames
from prrl.content.labelling.matching import MatchKind
from prrl.content.labelling.pipeline import label_frames
from prrl.content.labelling.verbalisations import Verbalisation
from prrl.content.rules.rule_set import RuleSet
from prrl.content.selections import Labels, check_output_format, read_gold, write_json_lines
from prrl.distributed.session import run_job
from prrl.distributed.worker_group import Runtime
from prrl.io.checkpoint import Checkpoint, open_file_checkpoint
from prrl.io.files import FilePath, open_bytes
from prrl.io.line_blocks import BLOCK_BYTES
from prrl.io.metadata import write_metadata
from prrl.io.output import stage_output_directory, stage_output_file
from prrl.io.records import read_records
from prrl.io.sources import RecordSource, list_directory
from prrl.report.content import render_content_report
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError

RUN_FORMAT_VERSION = 1
_DEMO_FRAMES, _DEMO_TEST_FRAMES = 600, 150
_DEMO_NOTE = (
    "Generated data: the biographies follow the rules in planted-rules.txt and omit a tenth of their facts. "
    "The scores show that the method works, not how well it does on real text."
)

type Settings = ContentConfig | Mapping[str, Any] | FilePath | None


def _load_config(config: Settings, seed: int | None, **frame_settings: str | None) -> ContentConfig:
    return ContentConfig.load(
        config, seed=seed, **{f"frames.{name}": v for name, v in frame_settings.items()}
    )


def _materialize_iterators(*sources: Any) -> list[Any]:
    """Convert iterators to lists, since a job rereads its inputs after losing a worker."""
    return [list(source) if isinstance(source, Iterator) else source for source in sources]


def require_texts(frames: Frames, source: RecordSource, config: ContentConfig, alternative: str = "") -> None:
    if not frames.has_text[frames.fact_frame].any():
        cause = f"no record has both facts and a text in {config.frames.text_field!r}"
        advice = f"name the field with --text-field or a file with --texts{alternative}"
        raise InputError(
            f"{cause}; {advice}. The fields are {format_fields(frames)}", get_source_path(source)
        )


def compute_run_identity(
    config: ContentConfig, data: RecordSource | Frames, **others: RecordSource | Labels | None
) -> dict[str, Any]:
    """Return everything that a run's result depends on, for validating a checkpoint."""
    inputs = {"the data": data, **others}
    return {"setting": config.model_dump()} | {name: _digest_source(item) for name, item in inputs.items()}


def _digest_source(source: RecordSource | Frames | Labels | None) -> str | None:
    match source:
        case None:
            return None
        case Labels():
            return compute_digest(source.target, source.known)
        case Frames():
            names = source.ids, source.paths, source.values, *source.texts.shards.run_all(compute_digest)
            return compute_digest(*names, source.parent, source.path, source.value)
    if file := get_source_path(source):
        if is_directory(file):
            files = list_directory(file)
            return compute_digest([Path(name).name for name in files], *map(_digest_source, files))
        with open_bytes(file) as stream:
            return compute_digest(*map(compute_digest, iter(partial(stream.read, BLOCK_BYTES), b"")))
    return compute_digest(*map(compute_digest, read_records(source)))


@dataclass
class LabelResult:
    """The result of `label_content`."""

    selections: list[dict[str, Any]]
    """For each frame with a text: `id`, `selected` and `evidence`."""
    facts: int
    frames_without_text: int
    verbalisations: list[Verbalisation]
    spurious_matches: int


def label_content(
    frames: RecordSource,
    output: FilePath | None = None,
    *,
    texts: RecordSource | None = None,
    id_field: str | None = None,
    text_field: str | None = None,
    unit: str | None = None,
    entity_type: str | None = None,
    config: Settings = None,
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> LabelResult:
    """Find the facts that each frame's text mentions.

    Args:
        frames: A file, a table or an iterable of records.
        output: The JSON Lines file to write. By default nothing is written.
        texts: A separate file, directory or table of texts, joined by id or by line number.
        id_field: The field with ids; `id` by default.
        text_field: The field with texts; `text` by default.
        unit: A pointer pattern such as `/events/*`, to select whole records instead of values.
        entity_type: In RDF, the type of the resources that are frames.
        config: A `ContentConfig`, a mapping or a YAML file. The other arguments override it.
        seed: The random seed.
        workers: The number of Ray workers. By default the job runs in this process.
        address: The address of a Ray cluster.
        resume: Continue from the checkpoint of an interrupted run.
        overwrite: Replace an existing output.

    Returns:
        The selections with their evidence, and the verbalisations that were learned.

    Raises:
        InputError: If an input is malformed, no frame has a text, or the output cannot be replaced.
    """
    settings = _load_config(
        config, seed, id_field=id_field, text_field=text_field, unit=unit, entity_type=entity_type
    )
    with ExitStack() as stack:
        if output:
            check_output_format(output)
            sources = frames, texts, config
            file = stack.enter_context(stage_output_file(output, overwrite=overwrite, inputs=sources))
        frames, texts = _materialize_iterators(frames, texts)
        identity = compute_run_identity(settings, frames, texts=texts) if output else None
        checkpoint = stack.enter_context(open_file_checkpoint(output, identity, resume=resume))

        def run_labelling(runtime: Runtime) -> LabelResult:
            data = read_frames(frames, settings.frames, texts, runtime)
            require_texts(data, frames, settings)
            labelling = label_frames(data, settings, runtime, checkpoint)
            return LabelResult(
                _format_selections(data, labelling.evidence),
                facts=int(data.has_text[data.fact_frame].sum()),
                frames_without_text=int((~data.has_text).sum()),
                verbalisations=labelling.verbalisations,
                spurious_matches=labelling.spurious_matches,
            )

        result = run_job(run_labelling, checkpoint, workers, address)
        if output:
            write_json_lines(file, result.selections)
    return result


@pause_garbage_collection()
def _format_selections(frames: Frames, evidence: np.ndarray) -> list[dict[str, Any]]:
    frame, kind_names = frames.frame[evidence["node"]], [kind.name.lower() for kind in MatchKind]
    pointers = frames.get_pointers(evidence["node"])
    facts = frames.get_pointers(frames.facts[evidence["fact"]]) if frames.unit else pointers
    substrings = frames.texts.get_substrings(frame, evidence["start"], evidence["end"])
    spans = (evidence[column].tolist() for column in ("start", "end", "kind"))
    entries = [
        {"pointer": pointer, "text": text, "start": start, "end": end, "match": kind_names[kind]}
        for pointer, text, start, end, kind in zip(pointers, substrings, *spans, strict=True)
    ]
    slices = frames.split_by_frame(frame)
    return [
        {"id": name, "selected": list(dict.fromkeys(facts[rows])), "evidence": entries[rows]}
        for name, rows in compress(zip(frames.ids, slices, strict=True), frames.has_text)
    ]


@dataclass
class LearnResult:
    """The result of `learn_content`."""

    experiment: ExperimentResult
    config: ContentConfig
    frames: int
    output_directory: Path | None
    note: str | None

    @property
    def rules(self) -> RuleSet:
        """The learned rules; `str` returns the text of rules.txt."""
        return self.experiment.learned.rule_set


def learn_content(
    frames: RecordSource,
    output: FilePath | None = None,
    *,
    gold: RecordSource | None = None,
    test_gold: RecordSource | None = None,
    texts: RecordSource | None = None,
    id_field: str | None = None,
    text_field: str | None = None,
    unit: str | None = None,
    entity_type: str | None = None,
    alpha: float | None = None,
    config: Settings = None,
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    note: str | None = None,
) -> LearnResult:
    """Learn selection rules from the frames' texts or from gold selections.

    The arguments that are not listed here are those of `label_content`.

    Args:
        frames: A file, a table or an iterable of records.
        output: The directory for rules.txt, report.html and run.json. By default nothing is written.
        gold: Selections to train on instead of the texts.
        test_gold: Selections of frames to exclude from training and to score on.
        alpha: The α of F_α. Above 1 favours recall, below 1 precision.
        note: A paragraph for the top of the report.

    Returns:
        The rules and their held-out scores.

    Raises:
        InputError: If an input is malformed, there are no labels, or the output cannot be replaced.
    """
    settings = _load_config(
        config, seed, id_field=id_field, text_field=text_field, unit=unit, entity_type=entity_type
    )
    settings = ContentConfig.load(settings, **{"search.alpha": alpha})
    output_directory = Path(output) if output else None
    with ExitStack() as stack:
        frames, texts, gold, test_gold = _materialize_iterators(frames, texts, gold, test_gold)
        staging = identity = None
        if output_directory:
            stage = stage_output_directory(
                output_directory,
                command="content learn",
                writes=("rules.txt", "report.html", "run.json"),
                inputs=(frames, texts, gold, test_gold, config),
                overwrite=overwrite,
                resume=resume,
            )
            staging = stack.enter_context(stage)
            identity = compute_run_identity(settings, frames, texts=texts, gold=gold, test_gold=test_gold)
        checkpoint = Checkpoint(output_directory, identity, resume=resume)

        def run_learning(runtime: Runtime) -> LearnResult:
            data = read_frames(frames, settings.frames, texts, runtime)
            labels, test_labels = (None if s is None else read_gold(s, data) for s in (gold, test_gold))
            if labels is None:
                require_texts(data, frames, settings, ", or provide selections with --gold")
            experiment = run_experiment(data, settings, runtime, checkpoint, labels, test_labels)
            if staging:  # the report quotes texts, which only the workers have
                page = render_content_report(data, experiment, note)
                (staging / "report.html").write_text(page, encoding="utf-8")
            return LearnResult(experiment, settings, len(data), output_directory, note)

        result = run_job(run_learning, checkpoint, workers, address)
        if staging:
            (staging / "rules.txt").write_text(str(result.rules), encoding="utf-8")
            write_metadata(staging / "run.json", "content run", RUN_FORMAT_VERSION, _build_run_record(result))
    return result


def _build_run_record(result: LearnResult) -> dict[str, object]:
    experiment = result.experiment
    return {
        "note": result.note,
        "caveat": experiment.caveat,
        "config": result.config.model_dump(),
        "frames": result.frames,
        "training_frames": experiment.training_frames,
        "conditions": result.rules.test_count,
        "measured_against": "gold" if experiment.against_gold else "own labels",
        "held_out": {name: asdict(scores) for name, scores in experiment.table.items()},
        "labelling": {name: asdict(scores) for name, scores in experiment.labelling_table.items()},
        "verbalisations": [*map(asdict, experiment.labelling.verbalisations if experiment.labelling else [])],
        "best_fitness_by_island": experiment.learned.history[:, :, 0].round(5).tolist(),
    }


def run_content_demo(output_directory: FilePath, *, seed: int = 0, workers: int | None = None) -> LearnResult:
    """Learn rules from generated biographies, and write the inputs and the run to `output_directory`."""
    records, gold = generate_frames(_DEMO_FRAMES, seed, omissions=0.1)
    test_gold = gold[:_DEMO_TEST_FRAMES]
    with stage_output_directory(output_directory, command="content demo", overwrite=True) as staging:
        write_json_lines(staging / "frames.jsonl", records)
        write_json_lines(staging / "test-gold.jsonl", test_gold)
        (staging / "planted-rules.txt").write_text(PLANTED_RULES, encoding="utf-8")
    return learn_content(
        records,
        output_directory,
        test_gold=test_gold,
        seed=seed,
        workers=workers,
        overwrite=True,
        note=_DEMO_NOTE,
    )
