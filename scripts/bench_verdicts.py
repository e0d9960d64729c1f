"""Scores the verdicts of `prrl clean` on every judged corpus, beside other ways of finding wrong labels.

Each directory under DATA/relations that has a judged.jsonl is a corpus. docs/benchmarks.md names the sources.
"""

import argparse
import shelve
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import prrl
from prrl.corpus.judgments import UNJUDGED, match_stored_answers, read_judgments
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import NULL_RELATION
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.worker_group import LocalRuntime
from prrl.evaluation.verdicts import compute_calibration_error, compute_verdict_metrics
from prrl.judge import entailment
from prrl.judge.candidates import build_name_hypotheses
from prrl.judge.premises import Query, build_premises
from prrl.label_model.sentences import Sentences
from prrl.utils.pretrained import DEFAULT_JUDGE

SMALL_CORPUS_ROWS = 200
MIN_RELATION_JUDGMENTS = 30

type Metrics = dict[str, float]


class JudgedCorpus:
    """Only judgments of rows outside the null relation count."""

    def __init__(self, directory: Path) -> None:
        self.name, self.judged_file = directory.name, directory / "judged.jsonl"
        self.corpus = read_corpus(sorted(directory.glob("*.jsonl.gz"), reverse=True))
        self.relations = self.corpus.rows["relation"].to_numpy()
        judgments, _ = match_stored_answers(self.judged_file, ShardedCorpus.from_corpus(self.corpus).rows)
        self.judgments = np.where(self.relations == NULL_RELATION, UNJUDGED, judgments)

    def score_verdicts(self, keep: np.ndarray, scores: np.ndarray, mask: np.ndarray | bool = True) -> Metrics:
        judgments = np.where(mask, self.judgments, UNJUDGED)
        rows = pd.DataFrame({"keep": keep, "relation": self.relations, "right": judgments == 1})
        rows = rows[judgments != UNJUDGED]
        large = rows.groupby("relation").filter(lambda group: len(group) >= MIN_RELATION_JUDGMENTS)
        return compute_verdict_metrics(keep, scores, judgments) | {
            "keep_all": rows.right.mean(),
            "ece": compute_calibration_error(scores, judgments),
            "worst_recall": large[large.right].groupby("relation").keep.mean().min(),
        }

    def score_result(self, result: prrl.CleanResult, mask: np.ndarray | bool = True) -> Metrics:
        return self.score_verdicts(*(result.verdicts[name].to_numpy() for name in ("keep", "score")), mask)


def run_default(data: JudgedCorpus, seed: int) -> Metrics:
    return data.score_result(prrl.clean(data.corpus, seed=seed, train_model=False))


def run_without_judge(data: JudgedCorpus, seed: int) -> Metrics:
    return data.score_result(prrl.clean(data.corpus, seed=seed, judge=False, train_model=False))


def run_small(data: JudgedCorpus, seed: int) -> Metrics:
    """Some judged rows cleaned on their own, and the same rows in the run of the whole corpus."""
    judged = np.flatnonzero(data.judgments != UNJUDGED)
    rows = np.sort(np.random.default_rng(seed).choice(judged, SMALL_CORPUS_ROWS, replace=False))
    metrics = {"keep_all": data.judgments[rows].mean()}
    for name, corpus, indices in ("alone", data.corpus.take(rows), slice(None)), ("whole", data.corpus, rows):
        verdicts = prrl.clean(corpus, seed=seed, train_model=False).verdicts
        keep, scores = (verdicts[column].to_numpy()[indices] for column in ("keep", "score"))
        sample = compute_verdict_metrics(keep, scores, data.judgments[rows])
        metrics |= {f"{key}_{name}": sample[key] for key in ("auroc", "accuracy")}
    return metrics


def run_review(data: JudgedCorpus, seed: int) -> Metrics:
    """No judge, and 100 answers taken from the judgments. The other judgments score the run."""
    truth = read_judgments(data.judged_file)
    with tempfile.TemporaryDirectory() as run:
        prrl.clean(data.corpus, run, seed=seed, judge=False, train_model=False)
        result = prrl.review(run, lambda question: truth[question.id], pool=truth)
    return data.score_result(result, result.verdicts["reason"].to_numpy() != "your answer")


def run_entailment(data: JudgedCorpus, seed: int) -> Metrics:
    """The judge alone on every judged row, with the first hypothesis of each name and a threshold of 0.5."""
    mask = (data.judgments != UNJUDGED) & data.corpus.usable
    sentences = Sentences(data.corpus.rows.filter(mask))
    premises = build_premises(sentences, np.arange(len(sentences)))
    hypotheses = (build_name_hypotheses(name)[0] for name in data.relations[mask])
    queries = [premise.build_query(template) for premise, template in zip(premises, hypotheses, strict=True)]
    logits = np.zeros(len(mask))
    logits[mask] = entailment.create_entailment_scorer(LocalRuntime(), DEFAULT_JUDGE, "auto")(queries)[:, 0]
    return data.score_verdicts(logits > 0, expit(logits), mask)


def run_cleanlab(data: JudgedCorpus, seed: int) -> Metrics:
    """Confident learning on TF-IDF with the entities masked, in five folds by entity pair."""
    from cleanlab.filter import find_label_issues
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import SGDClassifier
    from sklearn.model_selection import GroupKFold, cross_val_predict

    usable = data.corpus.usable
    sentences = Sentences(data.corpus.rows.filter(usable))
    texts = [premise.template for premise in build_premises(sentences, np.arange(len(sentences)))]
    features = TfidfVectorizer(ngram_range=(1, 2), min_df=2, token_pattern=r"\S+").fit_transform(texts)
    labels = np.unique(sentences.labels, return_inverse=True)[1]
    folds = GroupKFold(5).split(features, labels, sentences.pair_keys)
    model = SGDClassifier("log_loss", alpha=1e-5, random_state=seed)
    probabilities = cross_val_predict(model, features, labels, cv=folds, method="predict_proba")
    keep, scores = usable.copy(), np.zeros(len(usable))
    keep[usable] = ~find_label_issues(labels, probabilities, n_jobs=1)
    scores[usable] = probabilities[np.arange(len(labels)), labels]
    return data.score_verdicts(keep, scores, usable)


def run_ablations(data: JudgedCorpus, seed: int) -> Metrics:
    """The rows of `prrl compare` for `best`. The paper's classifier is cut to a minimum, and not reported."""
    judged = {
        i: j == 1 for i, j in zip(data.corpus.rows["id"].to_pylist(), data.judgments, strict=True) if j >= 0
    }
    classifier = {"epochs": 1, "hidden_size": 2, "word_size": 2, "word_vectors": "none", "context": 0}
    runs = prrl.compare(data.corpus, judged=judged, seeds=1, seed=seed, classifier=classifier).runs
    runs = runs[runs.method.str.startswith("best")]
    return {
        f"{run.method}: {key}": getattr(run, key)
        for run in runs.itertuples()
        for key in ("auroc", "accuracy")
    }


PARTS: dict[str, Callable[[JudgedCorpus, int], Metrics]] = {
    "default": run_default,
    "no-judge": run_without_judge,
    "small": run_small,
    "review": run_review,
    "ablations": run_ablations,
    "entailment": run_entailment,
    "cleanlab": run_cleanlab,
}


@contextmanager
def cache_judge(path: Path) -> Iterator[None]:
    """Keep the judges' results in files, since seeds and parts repeat most queries."""
    get_scorer = cache(partial(entailment.create_entailment_scorer, LocalRuntime(), device="auto"))

    def score_queries(name: str, queries: Sequence[Query]) -> np.ndarray:
        with shelve.open(f"{path}-{Path(name).name}") as results:
            if missing := [query for query in queries if "\n".join(query) not in results]:
                computed = get_scorer(name)(missing).astype(np.float16)
                results.update(zip(map("\n".join, missing), computed, strict=True))
            return np.array([results["\n".join(query)] for query in queries], np.float32)

    with patch.object(
        entailment, "create_entailment_scorer", lambda _, name, __: partial(score_queries, name)
    ):
        yield


def parse_arguments(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Iterator[JudgedCorpus]]:
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", help="By default, all.")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "prrl-judge-results"))
    arguments = parser.parse_args()
    names = arguments.corpora or sorted(
        f.parent.name for f in arguments.data.glob("relations/*/judged.jsonl")
    )
    return arguments, (JudgedCorpus(arguments.data / "relations" / name) for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["default", "no-judge"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments, corpora = parse_arguments(parser)
    with cache_judge(arguments.cache):
        for data in corpora:
            for part in arguments.parts:
                runs = pd.DataFrame([PARTS[part](data, seed) for seed in range(arguments.seeds)])
                cells = (f"{name} {runs[name].mean():.3f} ± {runs[name].std():.3f}" for name in runs)
                print(f"{data.name} {part}:", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
