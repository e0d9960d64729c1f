"""Scores the verdicts of null-relation rows, the suggestions and the new facts of `prrl clean`.

The part `null` uses a corpus as it is. The part `planted` first corrupts some of its judged rows.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
from bench_verdicts import JudgedCorpus, Metrics, cache_judge, parse_arguments

import prrl
from prrl.corpus.judgments import UNJUDGED, match_stored_answers
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.schema import NULL_RELATION, ROLES, SCHEMA, Corpus
from prrl.corpus.sharding import ShardedCorpus
from prrl.evaluation.verdicts import compute_verdict_metrics

PLANTED_FRACTION, MAX_PLANTED_ROWS = 0.12, 150  # of the correct rows, for each kind of error
SYMMETRIC_RELATIONS = ["spouse", "per:spouse", "org:alternate_names", "per:alternate_names"]


def run_null(data: JudgedCorpus, seed: int, judge: bool) -> Metrics:
    result = prrl.clean(data.corpus, seed=seed, judge=judge, train_model=False)
    keep, scores = (result.verdicts[name].to_numpy() for name in ("keep", "score"))
    judgments, _ = match_stored_answers(data.judged_file, ShardedCorpus.from_corpus(data.corpus).rows)
    is_null = data.corpus.usable & (data.relations == NULL_RELATION)
    metrics = {"NA kept": keep[is_null].mean(), "new facts": len(result.new_facts)}
    if (judgments[is_null] != UNJUDGED).any():
        null = compute_verdict_metrics(keep[is_null], scores[is_null], judgments[is_null])
        metrics |= {"NA auroc": null["auroc"], "NA accuracy": null["accuracy"]}
        metrics["accuracy of all rows"] = compute_verdict_metrics(keep, scores, judgments)["accuracy"]
    return metrics


def plant_errors(data: JudgedCorpus, seed: int) -> tuple[Corpus, np.ndarray]:
    """Return the corpus with three kinds of error, each in its own entity pairs, and every row's kind.

    A correct row gets another `label`, drawn by frequency, or is `reversed`. An `unlisted` pair becomes NA
    in all its rows, as if the knowledge base lacked it.
    """
    rows, generator = data.corpus.rows.to_pandas(), np.random.default_rng(seed)
    is_claim, pairs = data.corpus.usable & (data.relations != NULL_RELATION), hash_pairs(data.corpus.rows)
    is_correct = is_claim & (data.judgments == 1)
    fraction = min(PLANTED_FRACTION, MAX_PLANTED_ROWS / is_correct.sum())
    group = (generator.random(len(rows))[pd.factorize(pairs)[0]] // fraction).astype(int)
    masks = {
        "label": is_correct & (group == 0) & (len(set(data.relations[is_claim])) > 1),
        "reversed": is_correct & (group == 1) & ~np.isin(data.relations, SYMMETRIC_RELATIONS),
        "unlisted": is_claim & np.isin(pairs, pairs[data.judgments != UNJUDGED]) & (group == 2),
    }
    for row in np.flatnonzero(masks["label"]):
        others = data.relations[is_claim & (data.relations != data.relations[row])]
        rows.loc[row, "relation"] = generator.choice(others)
    for part in "id", "name", "start", "end":
        columns = [f"{role}_{part}" for role in ROLES]
        rows.loc[masks["reversed"], columns] = rows.loc[masks["reversed"], columns[::-1]].to_numpy()
    rows.loc[masks["unlisted"], "relation"] = NULL_RELATION
    table, corpus = pa.Table.from_pandas(rows, SCHEMA, preserve_index=False), data.corpus
    kinds = np.select(list(masks.values()), list(masks), "")
    return Corpus(table, corpus.fields, corpus.origins, corpus.sources), kinds


def run_planted(data: JudgedCorpus, seed: int, judge: bool) -> Metrics:
    """By kind, the fractions of the corrupted correct rows that are dropped, and get each suggestion."""
    corpus, kinds = plant_errors(data, seed)
    verdicts = prrl.clean(corpus, seed=seed, judge=judge, train_model=False).verdicts.to_pandas()
    suggested, is_reversed = verdicts.suggested_relation, verdicts.suggested_reversed.eq(True)
    is_null = suggested == NULL_RELATION
    is_named = suggested.notna() & ~is_null
    is_right = (suggested == data.relations) & (is_reversed == (kinds == "reversed"))
    metrics = {}
    for kind in "label", "reversed", "unlisted":
        rows = (kinds == kind) & (data.judgments == 1)
        outcomes = {
            "dropped": ~verdicts.keep,
            "right": is_right,
            "wrong": is_named & ~is_right,
            "NA": is_null,
        }
        metrics |= {f"{kind} rows": rows.sum()} | {f"{kind} {k}": v[rows].mean() for k, v in outcomes.items()}
    # These do not state the relation that they had, so NA is their correct label unless they state another.
    metrics["correct NA kept"] = verdicts.keep[(kinds == "unlisted") & (data.judgments == 0)].mean()
    noise = (kinds == "") & (data.judgments == 0) & ~verdicts.keep
    return metrics | {"noise NA": is_null[noise].mean(), "noise named": is_named[noise].mean()}


PARTS: dict[str, Callable[[JudgedCorpus, int, bool], Metrics]] = {"null": run_null, "planted": run_planted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=1)
    arguments, corpora = parse_arguments(parser)
    with cache_judge(arguments.cache):
        for data in corpora:
            for part in arguments.parts:
                if part == "null" and NULL_RELATION not in data.relations:
                    continue
                for judge in True, False:
                    runs = pd.DataFrame([PARTS[part](data, seed, judge) for seed in range(arguments.seeds)])
                    cells = ", ".join(f"{name} {value:.3g}" for name, value in runs.mean().items())
                    print(f"{data.name} {part}{'' if judge else ' --no-judge'}: {cells}", flush=True)


if __name__ == "__main__":
    main()
