"""Content selection against gold selections, with the default settings.

    python scripts/bench_content_quality.py DATA

DATA holds hockey/, wikigen/, fetaqa/ and esbm/.
"""

import argparse
import gzip
import json
import logging
from pathlib import Path

import numpy as np

import prrl
from prrl.content.rules.parser import parse_rules
from prrl.content.scoring import Scores

CORPORA = {
    "hockey": ("frames.jsonl", "/events/*"),
    "wikigen": ("frames.jsonl", None),
    "fetaqa": ("frames.jsonl.gz", None),
}


def benchmark_labelling(data: Path) -> None:
    for name, (file, unit) in CORPORA.items():
        for variant, settings in ("default", {}), ("no naive Bayes", {"labelling.disambiguate": False}):
            labels = prrl.label_content(data / name / file, unit=unit, config=settings).selections
            print_scores(
                f"{name}, labelling, {variant}", prrl.evaluate_content(labels, data / name / "gold.jsonl")
            )


def benchmark_rules(data: Path) -> None:
    """Cross-validate over five folds of the frames with gold. Rules are learned from texts or from gold."""
    variants = {
        "texts": {},
        "texts, greedy": {"search.generations": 0},
        "texts, the paper's fitness": {"search.pooled": False, "search.test_cost": 0},
        "gold": {"search.max_weights": 0},
    }
    for name in "hockey", "fetaqa":
        file, unit = CORPORA[name]
        frames, gold = read_json_lines(data / name / file), read_json_lines(data / name / "gold.jsonl")
        everything = prrl.evaluate_content(
            parse_rules("OTHERWISE SELECT TRUE"), gold, frames=frames, unit=unit
        )
        print_scores(f"{name}, select all", everything)
        for variant, settings in variants.items():
            selections, line_counts = [], []
            for fold in range(5):
                unseen = {line["id"] for line in gold[fold::5]}
                train, test = ([f for f in frames if (f["id"] in unseen) == side] for side in (False, True))
                config = {"holdout": 0, **settings}
                rules = prrl.learn_content(
                    train, unit=unit, gold=gold if variant == "gold" else None, config=config
                ).rules
                selections += prrl.select_content(rules, test).selections
                line_counts.append(str(rules).count("\n"))
            print_scores(
                f"{name}, rules from {variant}, {max(line_counts)} lines",
                prrl.evaluate_content(selections, gold),
            )


def benchmark_esbm(data: Path) -> None:
    """The official folds. Training takes the validation entities too, as nothing is tuned on them."""
    for name in "dbpedia", "lmdb":
        directory = data / "esbm" / name
        entities = {entity["id"]: entity for entity in read_json_lines(directory / "frames.jsonl")}
        for top in 5, 10:
            gold = read_json_lines(directory / f"gold-top{top}.jsonl")
            weighted, greedy, unweighted = [], [], []
            for fold in json.loads((directory / "folds.json").read_text()):
                train, test = (
                    [entities[i] for i in ids] for ids in (fold["train"] + fold["valid"], fold["test"])
                )
                for selections, search in (
                    (weighted, {}),
                    (greedy, {"generations": 0}),
                    (unweighted, {"max_weights": 0}),
                ):
                    rules = prrl.learn_content(
                        train, gold=gold, config={"holdout": 0, "search": search}
                    ).rules
                    selections += prrl.select_content(rules, test, top=top).selections
            entity_f1 = [
                prrl.evaluate_content([line], [g for g in gold if g["id"] == line["id"]]).mean_f1
                for line in weighted
            ]
            margin = 1.96 * np.std(entity_f1, ddof=1) / len(entity_f1) ** 0.5
            others = [f"{prrl.evaluate_content(lines, gold).mean_f1:.3f}" for lines in (greedy, unweighted)]
            print(f"{name}, top {top}: {np.mean(entity_f1):.3f} ± {margin:.3f}; greedy, no WEIGH: {others}")


def read_json_lines(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return list(map(json.loads, file))


def print_scores(name: str, scores: Scores) -> None:
    low, high = scores.f1_interval
    print(f"{name}: {scores.f1:.3f} ({low:.3f}-{high:.3f}), P {scores.precision:.2f}, R {scores.recall:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    directory = parser.parse_args().data
    logging.getLogger("prrl").setLevel(logging.ERROR)  # each fold receives the gold of all folds
    for benchmark in benchmark_labelling, benchmark_rules, benchmark_esbm:
        benchmark(directory)
