"""Times every command, through the command line and through Python, with peak memory.

With --data, the three sizes are real: nyt's sample, a twentieth of it and ten copies under other ids; and a
two-hundredth, a tenth and all of bioguide's frames. Python times leave out the first imports. The judge is
off, as its cost does not depend on the input. Classifiers train for one epoch, `compare` takes one seed, and
`tune` three trials.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml
from measure import measure

from prrl.api.demo import write_inputs
from prrl.content.generator import generate_frames
from prrl.content.selections import write_json_lines
from prrl.datasets.relations import GeneratedCorpus, generate_corpus
from prrl.io.config import read_yaml
from prrl.io.line_blocks import read_json_lines
from prrl.tuning.config import resolve_sweep

ONE_EPOCH = {"classifier": {"epochs": 1}}
SETTINGS = {
    "clean.yaml": {"judge": False, **ONE_EPOCH},
    "train.yaml": {"classifier": {"epochs": 1, "word_vectors": "none"}},
}
# For each command: the input that it needs, its command line, and the same in Python.
COMMANDS = {
    "demo": ("nothing", "demo -o demo", 'demo("demo2")'),
    "align": ("texts", "align facts.csv texts -o a.jsonl", 'align("facts.csv", "texts", "b.jsonl")'),
    "check": ("corpus", "check corpus.jsonl", 'check("corpus.jsonl")'),
    "clean": (
        "corpus",
        "clean corpus.jsonl -o full --config clean.yaml",
        'clean("corpus.jsonl", "full2", config="clean.yaml")',
    ),
    "clean --no-model": (
        "corpus",
        "clean corpus.jsonl -o run --no-judge --no-model",
        'clean("corpus.jsonl", "run2", judge=False, train_model=False)',
    ),
    "clean --from": (
        "corpus",
        "clean corpus.jsonl --from run -o applied",
        'clean("corpus.jsonl", "applied2", from_run="run")',
    ),
    "review": ("corpus", "review run -n 0", 'review("run2", bool, questions=0)'),
    "compare": (
        "corpus",
        "compare corpus.jsonl -o compared --seeds 1 --config clean.yaml",
        'compare("corpus.jsonl", "compared2", seeds=1, config="clean.yaml")',
    ),
    "tune": (
        "texts",
        "tune sweep.yaml corpus.jsonl --judged truth.jsonl -o tuned",
        'tune("sweep.yaml", "corpus.jsonl", "tuned2", judged="truth.jsonl")',
    ),
    "train": (
        "corpus",
        "train corpus.jsonl -o model --config train.yaml",
        'train("corpus.jsonl", "model2", config="train.yaml")',
    ),
    "predict": (
        "corpus",
        "predict model corpus.jsonl -o p.parquet",
        'predict("model", "corpus.jsonl", "q.parquet")',
    ),
    "evaluate": (
        "corpus",
        "evaluate model corpus.jsonl --keep-shared-pairs",
        'evaluate("model", "corpus.jsonl", keep_shared_pairs=True)',
    ),
    "content label": (
        "frames",
        "content label frames.jsonl -o l.jsonl",
        'label_content("frames.jsonl", "m.jsonl")',
    ),
    "content learn": (
        "frames",
        "content learn frames.jsonl -o rules",
        'learn_content("frames.jsonl", "rules2")',
    ),
    "content select": (
        "frames",
        "content select rules/rules.txt frames.jsonl -o s.jsonl",
        'select_content("rules/rules.txt", "frames.jsonl", "t.jsonl")',
    ),
    "content evaluate": (
        "frames",
        "content evaluate s.jsonl l.jsonl",
        'evaluate_content("s.jsonl", "l.jsonl")',
    ),
}
IN_PYTHON = """import prrl, time
prrl.{name}
start = time.perf_counter()
prrl.{call}
print(time.perf_counter() - start)"""
SIZES = "small", "medium", "tenfold"
CORPUS_SHAPES = "500 relations", "long sentences", "bags of thousands", "80% NA"
FRAME_SHAPES = "thousands of paths", "unique values"
SENTENCES, FRAMES, SMALL_DIVISOR = 20_000, 2_000, 20


def build_sentences(name: str, data: Path | None) -> list[dict]:
    if name in SIZES and data:
        records = [record for _, record in read_json_lines(data / "relations/nyt/train.jsonl.gz")]
    else:
        records = generate_corpus(SENTENCES).records.to_pylist()
    generator = random.Random(0)
    for number, record in enumerate(records):
        bag = random.Random(record["h"]["id"])
        if name == "500 relations" and record["relation"] != "NA":
            record["relation"] += f" {bag.randrange(100)}"
        elif name == "long sentences":
            record["text"] += "".join(f" w{generator.randrange(5000)}" for _ in range(400))
        elif name == "bags of thousands":
            record["h"]["id"], record["t"]["id"] = f"h{number // 12_000}", record["relation"]
        elif name == "80% NA" and bag.random() < 0.77:
            record["relation"] = "NA"
    if name != "tenfold":
        return records[:: SMALL_DIVISOR if name == "small" else 1]
    return [
        {
            **r,
            "id": f"{r['id']}.{copy}",
            "text": f"{r['text']} c{copy}",
            "h": {**r["h"], "id": f"{r['h']['id']}.{copy}"},
        }
        for copy in range(10)
        for r in records
    ]


def build_frames(name: str, data: Path | None) -> list[dict]:
    if name in SIZES and data:
        names = {"usCongressBioId": "id", "profileText": "text"}
        records = read_json_lines(data / "content/bioguide/frames.jsonl.gz")
        frames = [{names.get(key, key): value for key, value in record.items()} for _, record in records]
    else:
        frames = generate_frames(10 * FRAMES)[0]
    frames = frames[:: {"small": 10 * SMALL_DIVISOR, "tenfold": 1}.get(name, 10)]
    generator = random.Random(0)
    for number, frame in enumerate(frames):
        if name == "thousands of paths":
            frame |= {f"field{generator.randrange(4000)}": generator.randrange(9) for _ in range(30)}
        elif name == "unique values":
            frame |= {f"field{field}": f"v{number}x{field}" for field in range(30)}
    return frames


def write_input(name: str, data: Path | None, directory: Path) -> Iterator[str]:
    """Yields the kinds of input that it writes."""
    sweep = {**read_yaml(resolve_sweep("selector")), "trials": 3, "settings": {"judge": False}}
    for file, settings in (SETTINGS | {"sweep.yaml": sweep}).items():
        (directory / file).write_text(yaml.safe_dump(settings))
    if name not in FRAME_SHAPES:
        records = build_sentences(name, data)
        # A sweep needs judgments, and its time does not depend on their being right.
        write_inputs(
            GeneratedCorpus(pa.Table.from_pylist(records), np.arange(len(records)) % 2 == 0), directory
        )
        yield "corpus"
    if name not in CORPUS_SHAPES:
        write_json_lines(directory / "frames.jsonl", build_frames(name, data))
        yield "frames"
    if name in SIZES:
        yield "texts"
    if name == "small":
        yield "nothing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory with relations/nyt and content/bioguide")
    parser.add_argument("--inputs", nargs="+", default=[*SIZES, *CORPUS_SHAPES, *FRAME_SHAPES])
    parser.add_argument("--commands", nargs="+", default=COMMANDS, choices=COMMANDS)
    options = parser.parse_args()
    medium = {}
    print("input | command | CLI s | peak GB | Python s | Python, in times medium")
    for name in options.inputs:
        with tempfile.TemporaryDirectory() as temporary:
            written = set(write_input(name, options.data, directory := Path(temporary)))
            for command, (required_input, line, call) in COMMANDS.items():
                if required_input not in written or command not in options.commands:
                    continue
                result = measure(["-m", "prrl", *line.split()], directory)
                program = IN_PYTHON.format(name=call.partition("(")[0], call=call)
                python_seconds = float(measure(["-c", program], directory).output.split()[-1])
                if name == "medium":
                    medium[command] = python_seconds
                ratio = f"{python_seconds / medium[command]:.1f}" if command in medium else "-"
                print(
                    f"{name} | {command} | {result.seconds:.1f} | {result.peak:.2f} | "
                    f"{python_seconds:.2f} | {ratio}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
