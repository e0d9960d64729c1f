"""Measures the effect of cleaning: trains extractors on a run's raw labels and on its verdicts.

No pair that has a judged row, and no pair of the test data, is trained on. Errors are counted on the judged
sentences. AUC is against the distant labels of the test data or, without any, of the judged pairs. It is also
measured on the sentences judged to be correct, with their names and with invented ones.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa

from prrl.api.clean_run import StoredRun
from prrl.corpus.judgments import UNJUDGED, match_stored_answers
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import Corpus
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.augmentation import rename_entities
from prrl.extractor.clauses import Clause
from prrl.extractor.config import TrainConfig
from prrl.extractor.evaluation import evaluate_classifier, evaluate_sentences
from prrl.extractor.fitting import fit_classifier
from prrl.utils.random import draw_uniform


def replace_names(corpus: Corpus) -> Corpus:
    rng, records = Random(5), corpus.rows.to_pylist()
    for record in records:
        if clause := Clause.from_row(record):
            record |= rename_entities(clause, rng).to_row()
    return replace(corpus, rows=pa.Table.from_pylist(records, corpus.rows.schema))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run of `prrl clean` without answers")
    parser.add_argument("judged", type=Path)
    parser.add_argument("--test", type=Path)
    parser.add_argument("--modes", nargs="+", default=["raw", "separate"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--fraction", type=float, default=1, help="the fraction of pairs to train on")
    parser.add_argument("--config", help="settings of `prrl train`")
    arguments = parser.parse_args()

    run = StoredRun.open(arguments.run)
    corpus, (_, keep, scores) = run.read_corpus(), run.read_verdicts(LocalRuntime())
    pairs = hash_pairs(corpus.rows)
    correct, _ = match_stored_answers(arguments.judged, ShardedCorpus.from_corpus(corpus).rows)
    in_judged_pair, scored = np.isin(pairs, pairs[correct != UNJUDGED]), (correct != UNJUDGED) & corpus.usable
    test = read_corpus(arguments.test) if arguments.test else corpus.take(np.flatnonzero(in_judged_pair))
    training = corpus.usable & ~in_judged_pair & ~np.isin(pairs, hash_pairs(test.rows))
    training &= draw_uniform(0, pairs) < arguments.fraction
    rows, keep, scores = corpus.rows.filter(training), keep[training], scores[training]
    print(f"{len(rows):,} training rows, {keep.mean():.0%} kept; {scored.sum():,} judged sentences")

    stated = corpus.take(np.flatnonzero(scored & (correct == 1)))
    test_sets = test, stated, replace_names(stated)

    for mode in arguments.modes:
        metrics = []
        for seed in arguments.seeds:
            config = TrainConfig.load(arguments.config, seed=seed, verdicts=None if mode == "raw" else mode)
            model = fit_classifier(
                LocalRuntime(), rows, config, keep=None if mode == "raw" else keep, scores=scores
            ).model
            judged = evaluate_sentences(model, corpus.rows.filter(scored), correct[scored] == 1)
            aucs = (evaluate_classifier(model, test_set).auc for test_set in test_sets)
            metrics.append((judged.errors, judged.auroc, *aucs))
        errors, auroc, auc, stated_auc, renamed_auc = np.mean(metrics, 0)
        by_seed = " ".join(str(row[0]) for row in metrics)
        print(
            f"{mode:8} errors {errors:.0f} ({by_seed})  AUROC {auroc:.3f}  held-out AUC {auc:.3f}  "
            f"stated {stated_auc:.3f}  renamed {renamed_auc:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
