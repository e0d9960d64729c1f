"""Benchmarks reading and tokenising JSON Lines against a loop of `json.loads` and a regular expression.

The records of an OpenNRE file are repeated to `--records`. Each reader runs in a separate process, on one
core, and its time includes its imports. Both produce word ids and the entities' token spans.
"""

import argparse
import gzip
import json
import re
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

TOKEN = re.compile(r"-[lr][rsc]b-|[^\W_]+|[^\w\s]")


def read_with_loop(path: Path) -> int:
    vocabulary: dict[str, int] = {}
    sentences = []
    with path.open(encoding="utf-8") as file:
        for line in file:
            record = json.loads(line)
            text = record["text"].lower()
            offsets = sorted(max(offset, 0) for offset in record["h"]["pos"] + record["t"]["pos"])
            ids, spans = [], []
            for start, end in zip([0, *offsets], [*offsets, len(text)], strict=True):
                ids += [
                    vocabulary.setdefault(word, len(vocabulary)) for word in TOKEN.findall(text, start, end)
                ]
                spans.append(len(ids))
            sentences.append((ids, spans, record["h"]["id"], record["t"]["id"], record["relation"]))
    return sum(len(sentence[0]) for sentence in sentences)


def read_with_prrl(path: Path) -> int:
    from prrl.corpus.read import read_corpus
    from prrl.corpus.tokens import tokenize

    return len(tokenize(read_corpus(path).rows).ids)


def measure_reader(reader: Callable[[Path], int], path: Path) -> tuple[float, float, float, int]:
    wall, cpu = time.perf_counter(), time.process_time()
    tokens = reader(path)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return time.perf_counter() - wall, time.process_time() - cpu, gigabytes, tokens


def measure_in_subprocess(reader: Callable[[Path], int], path: Path) -> tuple[float, float, float, int]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure_reader, reader, path).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="OpenNRE JSON Lines with `text`, plain or gzip")
    parser.add_argument("--records", type=int, default=500_000)
    options = parser.parse_args()
    with (gzip.open if options.corpus.suffix == ".gz" else open)(options.corpus, "rb") as file:
        lines = [line.rstrip() + b"\n" for line in file if line.strip()]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "corpus.jsonl")
        with path.open("wb") as copy:
            copy.writelines(islice(cycle(lines), options.records))
        measure_in_subprocess(
            read_with_prrl, options.corpus
        )  # the first run after installing compiles the kernels
        results = {
            reader.__name__: measure_in_subprocess(reader, path)
            for reader in (read_with_loop, read_with_prrl)
        }
    for name, (wall, cpu, gigabytes, tokens) in results.items():
        print(f"{name:14}  {wall:5.1f} s  {cpu:5.1f} s of CPU  {gigabytes:.2f} GB  {tokens:,} tokens")
    (slow_wall, slow_cpu, *_), (wall, cpu, *_) = results.values()
    print(f"{slow_wall / wall:.1f} times as fast, and {slow_cpu / cpu:.1f} times by CPU time")


if __name__ == "__main__":
    main()
