"""Runs both pipelines on generated data."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from prrl.api.clean import clean
from prrl.api.clean_run import CleanResult
from prrl.api.content_learn import LearnResult, run_content_demo
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import NULL_RELATION, Corpus
from prrl.corpus.write import write_corpus
from prrl.datasets.relations import PATTERNS, GeneratedCorpus, generate_corpus
from prrl.evaluation.verdicts import compute_verdict_metrics
from prrl.io.files import FilePath
from prrl.io.output import stage_output_directory
from prrl.io.tables import write_table

CLEAN_DIRECTORY, CONTENT_DIRECTORY = "clean", "content"
_CORPUS_FILE = "corpus.jsonl"
_INPUT_NAMES = _CORPUS_FILE, "truth.jsonl", "patterns.txt", "facts.csv", "names.csv", "texts"
_SENTENCE_COUNT, _SENTENCES_PER_TEXT = 3000, 500
_NOTE = "Generated data: invented names, in sentences made from templates. Real text is much harder."


@dataclass(frozen=True)
class DemoResult:
    """The results of `demo`.

    Attributes:
        cleaning: The result of `clean`.
        quality: Metrics of the verdicts against the generator's ground truth.
        content: The result of `learn_content`.
    """

    cleaning: CleanResult
    quality: dict[str, float]
    content: LearnResult


def demo(
    output: FilePath = "prrl-demo", *, seed: int = 0, workers: int | None = None, overwrite: bool = False
) -> DemoResult:
    """Clean a generated corpus and learn rules from generated records, with no download.

    Args:
        output: The directory for both runs and for sample inputs.
        seed: The seed of the data and of both runs.
        workers: The number of local Ray workers. With None, everything runs in this process.
        overwrite: Whether an earlier demo in `output` may be replaced.

    Returns:
        The results of both runs.

    Raises:
        InputError: If `output` cannot be replaced safely.
    """
    with stage_output_directory(output, command="demo", writes=_INPUT_NAMES, overwrite=overwrite) as staging:
        generated = generate_corpus(_SENTENCE_COUNT, seed=seed)
        corpus = write_inputs(generated, staging)
        # Each run publishes itself, so that it can be reviewed or repeated like any other.
        cleaning = clean(
            replace(corpus, sources=(replace(corpus.sources[0], name=_CORPUS_FILE),)),
            Path(output, CLEAN_DIRECTORY),
            patterns=staging / "patterns.txt",
            judge=False,
            seed=seed,
            workers=workers,
            overwrite=overwrite,
            notes=[_NOTE],
        )
        content = run_content_demo(Path(output, CONTENT_DIRECTORY), seed=seed, workers=workers)
    keep, scores = (cleaning.verdicts[name].to_numpy() for name in ("keep", "score"))
    return DemoResult(cleaning, compute_verdict_metrics(keep, scores, generated.correct), content)


def write_inputs(generated: GeneratedCorpus, directory: Path) -> Corpus:
    """Write the corpus, its ground truth and patterns, and the same data as facts and raw texts."""
    corpus = read_corpus(generated.records)
    write_corpus(corpus, directory / _CORPUS_FILE)
    write_table(pa.table({"id": corpus.rows["id"], "correct": generated.correct}), directory / "truth.jsonl")
    (directory / "patterns.txt").write_text(PATTERNS, encoding="utf-8")

    rows = corpus.rows.to_pandas().rename(columns={"head_name": "head", "tail_name": "tail"})
    facts = rows.loc[rows.relation != NULL_RELATION, ["head", "relation", "tail"]]
    facts.drop_duplicates().to_csv(directory / "facts.csv", index=False)
    names = pd.concat([rows["head"], rows["tail"]]).drop_duplicates()
    names.to_csv(directory / "names.csv", header=["name"], index=False)
    (directory / "texts").mkdir()
    for index, texts in rows.text.groupby(rows.index // _SENTENCES_PER_TEXT):
        (directory / "texts" / f"{index}.txt").write_text("\n\n".join(texts) + "\n", encoding="utf-8")
    return corpus
