"""Speed and quality of the classifier, with an OpenNRE-style baseline in the same run.

pcnn     training and prediction speed on nyt
race     time to a target AUC on nyt
quality  held-out AUC of `prrl train` on nyt and gids, under any settings
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import yaml
from bench_classifier_stock import StockPCNN

import prrl
from prrl.corpus.bags import PAIR_COLUMNS, compute_group_ids, group_bags
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import find_indices
from prrl.distributed.worker_group import LocalRuntime
from prrl.evaluation.extraction import PrecisionRecallCurve, compute_true_ranks
from prrl.extractor.config import ClassifierConfig, TrainConfig
from prrl.extractor.fitting import fit_classifier
from prrl.extractor.model import Classifier, ModelSpec
from prrl.extractor.scoring import score_pairs
from prrl.extractor.training import TrainerGroup

SPLITS = {"nyt": ("nyt/train.jsonl.gz", "nyt/test.jsonl.gz"), "gids": ("gids/test.tsv", "gids/dev.tsv")}
GLOVE = "glove-50d-20k.txt.gz"
# On one thread, CPU time is independent of other processes.
clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter


def measure_call(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = clock()
    result = function(*arguments)
    return clock() - start, result


def read_usable_rows(path: Path) -> pa.Table:
    corpus = read_corpus(path)
    return corpus.rows.filter(corpus.usable)


def train_one_epoch(rows: pa.Table, config: ClassifierConfig) -> tuple[float, Classifier]:
    """Return the seconds and the model. Bags are not subsampled, and a warm-up excludes numba compilation."""
    spec = ModelSpec.from_rows(rows, ClassifierConfig.load(config, bag_sentences=len(rows)))
    for subset in rows[:50], rows:
        trainers = TrainerGroup(LocalRuntime(), subset, spec)
        seconds, _ = measure_call(trainers.train_epoch, 0, "")
    return seconds, Classifier.from_weights(spec, trainers.get_weights())


def measure_speed(arguments: argparse.Namespace) -> None:
    rows, test = (read_usable_rows(arguments.data / file) for file in SPLITS["nyt"])
    glove = str(arguments.data / GLOVE)
    stock = StockPCNN(rows, glove)
    training, _ = measure_call(stock.train_epoch)
    predicting, _ = measure_call(lambda: stock.predict_probabilities(test, group_bags(test, PAIR_COLUMNS)))
    print(f"{'stock':24} trains {len(rows) / training:,.0f}/s, predicts {len(test) / predicting:,.0f}/s")
    default = TrainConfig.load(classifier={"encoder": "pcnn"}).classifier
    same_size = ClassifierConfig(encoder="pcnn", word_vectors=glove, max_tokens=128, context=default.context)
    uncropped = ClassifierConfig.load(same_size, context=128)
    for name, config in (
        ("same size, not cropped", uncropped),
        ("same size", same_size),
        ("--encoder pcnn", default),
    ):
        prrl_seconds, model = train_one_epoch(rows, config)
        scoring, _ = measure_call(score_pairs, model, test)
        print(
            f"{name:24} trains {len(rows) / prrl_seconds:,.0f}/s ({training / prrl_seconds:.1f}x), "
            f"predicts {len(test) / scoring:,.0f}/s ({predicting / scoring:.1f}x)"
        )


def measure_time_to_auc(arguments: argparse.Namespace) -> None:
    """Time both sides from rows in memory to a model with the target AUC, excluding evaluation."""
    rows, test = (read_usable_rows(arguments.data / file) for file in SPLITS["nyt"])
    torch.optim.Adam([torch.zeros(1)])  # its first use imports torch._dynamo, which is not timed
    seconds, stock = measure_call(StockPCNN, rows, str(arguments.data / GLOVE))
    facts = test.filter(find_indices(test["relation"], stock.relations) != 0)
    truth = np.zeros((len(group_bags(test, PAIR_COLUMNS)), len(stock.relations) + 1), bool)
    truth[compute_group_ids(test, PAIR_COLUMNS), find_indices(test["relation"], stock.relations)] = True

    def compute_auc(probabilities: np.ndarray) -> float:
        ranks = compute_true_ranks(probabilities[:, 1:], truth[:, 1:-1])
        return PrecisionRecallCurve.from_ranks(ranks, probabilities[:, 1:].size, len(group_bags(facts))).auc

    # `fit_classifier` returns only the final model, so it is rerun with one more epoch each time.
    for count in range(1, arguments.epochs + 1):
        config = TrainConfig.load(validation_share=0, classifier={"encoder": "pcnn", "epochs": count})
        prrl_seconds, result = measure_call(fit_classifier, LocalRuntime(), rows, config)
        auc = compute_auc(score_pairs(result.model, test))
        print(f"prrl  epoch {count}: AUC {auc:.3f} after {prrl_seconds:.0f} s", flush=True)
        if auc >= arguments.target:
            break
    for count in range(1, arguments.epochs + 1):
        seconds += measure_call(stock.train_epoch)[0]
        auc = compute_auc(stock.predict_probabilities(test, group_bags(test, PAIR_COLUMNS)))
        print(
            f"stock epoch {count}: AUC {auc:.3f} after {seconds:.0f} s, {seconds / prrl_seconds:.1f}x prrl's",
            flush=True,
        )
        if auc >= arguments.target:
            break


def measure_quality(arguments: argparse.Namespace) -> None:
    for name in arguments.corpora:
        training, test = (read_corpus(arguments.data / file) for file in SPLITS[name])
        for settings in arguments.settings:
            aucs, start = [], clock()
            for seed in arguments.seeds:
                result = prrl.train(training, config=yaml.safe_load(settings), seed=seed)
                aucs.append(prrl.evaluate(result.model, test).auc)
            by_seed, seconds = " ".join(f"{auc:.3f}" for auc in aucs), (clock() - start) / len(aucs)
            print(
                f"{name} {settings}: AUC {np.mean(aucs):.3f} ({by_seed}), {seconds:.0f} s a run", flush=True
            )


def main() -> None:
    benchmarks = {"pcnn": measure_speed, "race": measure_time_to_auc, "quality": measure_quality}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--data", type=Path, required=True, help=f"contains nyt/, gids/ and {GLOVE}")
    parser.add_argument("--target", type=float, default=0.746, help="race: the AUC to reach")
    parser.add_argument("--epochs", type=int, default=20, help="race: the maximum number of epochs")
    parser.add_argument("--corpora", nargs="+", choices=SPLITS, default=list(SPLITS), help="quality")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="quality")
    parser.add_argument("--settings", nargs="+", default=["{}"], help="quality: a YAML config per variant")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    benchmarks[arguments.benchmark](arguments)


if __name__ == "__main__":
    main()
