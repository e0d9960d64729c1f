"""Time and memory of `prrl align` on generated text, at several sizes, to show that time grows linearly.

Entities are sampled from a long-tailed distribution, as in real text. A sentence has about 25 words and one
to four names, and a third of the sentences hold a fact's pair.
"""

import argparse
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import prrl

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
FACTS_PER_ENTITY = 3
SENTENCES_PER_LINE = 5


def write_inputs(directory: Path, entities: int, sentences: int) -> None:
    rng = random.Random(0)

    def generate_word(max_syllables: int) -> str:
        return "".join(rng.choices(SYLLABLES, k=rng.randint(2, max_syllables)))

    def sample_skewed[T](items: list[T]) -> T:
        return items[int(len(items) * rng.random() ** 3)]

    names: dict[str, None] = {}
    while len(names) < entities:
        names[" ".join(generate_word(4).title() for _ in range(rng.randint(1, 3)))] = None
    entity_names, words = list(names), [generate_word(3) for _ in range(20_000)]
    facts = [
        (head, f"r{rng.randrange(50)}", sample_skewed(entity_names))
        for head in entity_names * FACTS_PER_ENTITY
    ]
    (directory / "facts.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts))
    with (directory / "texts.txt").open("w") as file:
        for number in range(1, sentences + 1):
            mentioned = [*sample_skewed(facts)[::2]] if number % 3 == 0 else [sample_skewed(entity_names)]
            mentioned += [sample_skewed(entity_names) for _ in range(rng.randint(0, 2))]
            parts = rng.choices(words, k=20)
            for name in mentioned:
                parts.insert(rng.randrange(len(parts)), name)
            file.write(f"The {' '.join(parts)}." + (" " if number % SENTENCES_PER_LINE else "\n"))


def measure_align(directory: Path) -> str:
    align = prrl.align  # imports outside the timed section
    wall, cpu = time.perf_counter(), time.process_time()
    result = align(directory / "facts.tsv", directory / "texts.txt", directory / "corpus.jsonl")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return (
        f"{result.sentences:>9,} sentences  {result.rows:>9,} rows  {wall:5.1f} s  {cpu:5.1f} s of CPU  "
        f"{1e6 * cpu / result.sentences:4.0f} µs a sentence  {gigabytes:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=100_000)
    parser.add_argument("--sentences", type=int, default=1_000_000)
    options = parser.parse_args()
    for divisor in (10, 3, 1):
        with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, get_context("spawn")) as pool:
            write_inputs(Path(directory), options.entities, options.sentences // divisor)
            print(pool.submit(measure_align, Path(directory)).result(), flush=True)


if __name__ == "__main__":
    main()
