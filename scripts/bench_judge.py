"""Times a default `prrl clean` against stock transformers with the same judge on every row.

The baseline sorts by length, uses float16 on a GPU, and is timed on a sample without loading the model.
`prrl clean` is timed whole, in a new process. With --copies, the corpus is repeated under new ids and texts.
"""

import argparse
import gzip
import json
import tempfile
import time
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from measure import measure

from prrl.corpus.read import read_corpus
from prrl.judge.candidates import build_name_hypotheses
from prrl.judge.hypotheses import fill_template
from prrl.utils.devices import resolve_device_name
from prrl.utils.pretrained import DEFAULT_JUDGE, load_pretrained

SAMPLE_ROWS, BATCH_ROWS = {"cpu": 800, "cuda": 40_000}, {"cpu": 16, "cuda": 512}


def write_copies(files: list[Path], copy_count: int, output: Path) -> None:
    """The files are OpenNRE's JSON Lines, compressed with gzip."""
    records = [json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]
    with output.open("w") as stream:
        for copy in range(copy_count):
            for record in records:
                entities = {
                    k: record[k] | {"id": f"{copy} {record[k].get('id', record[k]['name'])}"} for k in "ht"
                }
                changes = {"id": f"{copy} {record['id']}", "text": f"{record['text']} {copy}"}
                print(json.dumps(record | entities | changes), file=stream)


@torch.inference_mode()
def measure_stock_rate(files: list[Path], judge: str) -> float:
    """Return rows per second."""
    device, rows = resolve_device_name("auto"), read_corpus(files).rows
    sample = rows.take(np.random.default_rng(0).permutation(len(rows))[: SAMPLE_ROWS[device]]).to_pylist()
    queries = [
        (row["text"], fill_template(template, row["head_name"], row["tail_name"]))
        for row in sorted(sample, key=lambda row: len(row["text"] or ""))
        for template in build_name_hypotheses(row["relation"])[:1]
    ]
    model, tokenizer = load_pretrained(judge, "AutoModelForSequenceClassification")
    model.to(device, torch.float16 if device == "cuda" else torch.float32)

    def score_queries(batch: tuple[tuple[str, str], ...]) -> None:
        premises, hypotheses = map(list, zip(*batch, strict=True))
        inputs = tokenizer(
            premises, hypotheses, padding=True, truncation=True, max_length=192, return_tensors="pt"
        )
        model(**inputs.to(device)).logits.cpu()

    batches = list(batched(queries, BATCH_ROWS[device], strict=False))
    score_queries(batches[0])
    start = time.perf_counter()
    for batch in batches:
        score_queries(batch)
    return len(queries) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--judge", default=DEFAULT_JUDGE)
    arguments, flags = parser.parse_known_args()
    files = [file.resolve() for file in arguments.files]
    stock_rate = measure_stock_rate(files, arguments.judge)
    with tempfile.TemporaryDirectory() as name:
        if arguments.copies > 1:
            write_copies(files, arguments.copies, Path(name, "copies.jsonl"))
            files = [Path(name, "copies.jsonl")]
        if arguments.judge != DEFAULT_JUDGE:
            flags += ["--judge", arguments.judge]
        run = measure(["-m", "prrl", "clean", *map(str, files), "-o", "run", *flags], Path(name))
        row_count = json.loads(Path(name, "run", "run.json").read_text())["counts"]["rows"]
    rate = row_count / run.seconds
    print(f"{row_count:,} rows in {run.seconds:.1f} s and {run.peak:.1f} GB: {rate:,.0f} rows/s")
    print(f"stock transformers: {stock_rate:,.0f} rows/s; ratio {rate / stock_rate:.1f}")


if __name__ == "__main__":
    main()
