"""The cost of the built-in selector sweep, in single runs of `prrl clean`, on a generated corpus.

Each is a whole command in a new process, so the sweep's time includes starting and stopping Ray.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from prrl.content.selections import write_json_lines
from prrl.datasets.relations import generate_corpus

SWEEP_FILE = Path(__file__).parents[1] / "tune_configs" / "selector.yaml"
JUDGMENT_COUNT = 2000


def time_command(directory: str, command: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "prrl", *command.split()], cwd=directory, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=30_000)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--judge", action="store_true", help="use the judge, in single runs and in the sweep")
    options = parser.parse_args()

    generated, settings = generate_corpus(options.sentences), {"judge": options.judge}
    truth = zip(
        generated.records["id"].to_pylist(), generated.correct[:JUDGMENT_COUNT].tolist(), strict=False
    )
    with tempfile.TemporaryDirectory() as directory:
        write_json_lines(Path(directory, "data.jsonl"), generated.records.to_pylist())
        write_json_lines(
            Path(directory, "judged.jsonl"), ({"id": row, "correct": correct} for row, correct in truth)
        )
        Path(directory, "clean.yaml").write_text(yaml.safe_dump(settings))
        Path(directory, "sweep.yaml").write_text(
            yaml.safe_dump(yaml.safe_load(SWEEP_FILE.read_text()) | {"settings": settings})
        )

        clean = "clean data.jsonl --config clean.yaml -o run --overwrite"
        time_command(directory, f"{clean} --no-model --no-judge")  # so that no timed run compiles the kernels
        sweep = time_command(
            directory, f"tune sweep.yaml data.jsonl --judged judged.jsonl --trials {options.trials}"
        )
        print(f"{options.sentences:,} sentences; {options.trials} trials, one at a time: {sweep:.1f} s")
        for flag in "", "--no-model":
            single = time_command(directory, f"{clean} {flag}")
            print(f"prrl clean {flag}: {single:.1f} s, so the sweep costs {sweep / single:.1f} of these")


if __name__ == "__main__":
    main()
