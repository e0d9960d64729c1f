"""Scores `prrl clean` with a simulated external judge, and with codes in place of the relations' names.

The simulated judge answers from a corpus's judgments, a tenth of them flipped, and abstains on other rows.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from bench_verdicts import JudgedCorpus, Metrics, cache_judge, parse_arguments, run_default, run_without_judge

import prrl
from prrl.corpus.judgments import UNJUDGED
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.schema import NULL_RELATION, replace_column

ANSWER_COUNT, ACCURACY = 500, 0.9


def clean_with_simulated_judge(
    data: JudgedCorpus, seed: int, pool: np.ndarray, local: bool
) -> prrl.CleanResult:
    rows = np.flatnonzero(pool & (data.judgments != UNJUDGED))
    flips = np.random.default_rng(seed).random(len(rows)) > ACCURACY
    ids = data.corpus.rows["id"].take(rows).to_pylist()
    answers, asked = dict(zip(ids, (data.judgments[rows] == 1) ^ flips, strict=True)), []

    def answer(question: prrl.Question) -> bool | None:
        if len(asked) == ANSWER_COUNT:
            raise prrl.StopReview
        if question.id in answers:
            asked.append(question.id)
        return answers.get(question.id)

    # An abstention counts as a call, so the function limits its answers itself.
    judge = {"function": answer, "budget": len(pool), "local": local}
    return prrl.clean(data.corpus, seed=seed, judge=judge, train_model=False)


def run_held_out(data: JudgedCorpus, seed: int, local: bool) -> Metrics:
    """The judge answers about half of the entity pairs, and the other half is scored; then the reverse."""
    half = hash_pairs(data.corpus.rows) >> 8 & 1 == 0
    first, second = (clean_with_simulated_judge(data, seed, pool, local).verdicts for pool in (~half, half))
    return data.score_verdicts(*(np.where(half, first[name], second[name]) for name in ("keep", "score")))


def run_in_pool(data: JudgedCorpus, seed: int) -> Metrics:
    """The judge may answer about any judged row, and all of them are scored."""
    return data.score_result(clean_with_simulated_judge(data, seed, data.corpus.usable, local=True))


def run_codes(data: JudgedCorpus, seed: int) -> Metrics:
    codes = [f"P{index}" for index in np.unique(data.relations, return_inverse=True)[1]]
    relations = pa.array(np.where(data.relations == NULL_RELATION, NULL_RELATION, codes))
    corpus = replace(data.corpus, rows=replace_column(data.corpus.rows, "relation", relations))
    return data.score_result(prrl.clean(corpus, seed=seed, train_model=False))


PARTS = {
    "default": run_default,
    "no-judge": run_without_judge,
    "held-out": partial(run_held_out, local=True),
    "held-out-no-local": partial(run_held_out, local=False),
    "in-pool": run_in_pool,
    "codes": run_codes,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=1)
    arguments, corpora = parse_arguments(parser)
    with cache_judge(arguments.cache):
        for data in corpora:
            for part in arguments.parts:
                means = pd.DataFrame([PARTS[part](data, seed) for seed in range(arguments.seeds)]).mean()
                print(
                    f"{data.name} {part}: AUROC {means.auroc:.3f}, accuracy {means.accuracy:.3f}", flush=True
                )


if __name__ == "__main__":
    main()
