"""Wall time of whole commands on generated data, on one Ray worker and on two.

Every process has one thread, and the times include starting Python and Ray. Use an idle machine.
"""

import argparse
import tempfile
from pathlib import Path

from measure import Measurement, measure

from prrl.content.generator import generate_frames
from prrl.content.selections import write_json_lines
from prrl.datasets.relations import generate_corpus

_BATCH_ROWS = 100_000


def measure_command(command: str, directory: Path, workers: int = 0) -> Measurement:
    flag = f" --workers {workers}" if workers else ""
    return measure(f"-m prrl {command} -o run --overwrite{flag}".split(), directory, one_thread=True)


def write_sentences(directory: Path, count: int) -> None:
    parts = (
        generate_corpus(min(_BATCH_ROWS, count - start), seed=start) for start in range(0, count, _BATCH_ROWS)
    )
    write_json_lines(
        directory / "corpus.jsonl", (r for part in parts for r in part.records.drop_columns("id").to_pylist())
    )


def write_frames(directory: Path, count: int) -> None:
    write_json_lines(directory / "frames.jsonl", generate_frames(count, omissions=0.1)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=500_000)
    parser.add_argument("--flags", default="--no-judge", help="of `prrl clean`")
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["clean", "content"])
    parser.add_argument("--in-process", action="store_true", help="also time each command without Ray")
    options = parser.parse_args()
    jobs = {
        "clean": (f"clean corpus.jsonl {options.flags}", write_sentences, options.sentences),
        "content": ("content learn frames.jsonl", write_frames, options.frames),
    }
    for command, write, size in [jobs[options.only]] if options.only else jobs.values():
        with tempfile.TemporaryDirectory() as temporary:
            write(directory := Path(temporary), 200)
            measure_command(command, directory, workers=1)  # fills numba's cache
            write(directory, size)
            print(f"prrl {command}, {size:,} records")
            seconds = {}
            for workers in range(not options.in_process, 3):
                result = measure_command(command, directory, workers)
                seconds[workers] = result.seconds
                print(
                    f"  {workers} workers: {result.seconds:.1f} s, {result.peak:.2f} GB; "
                    f"the driver: {result.driver_seconds:.1f} s of CPU, {result.driver_peak:.2f} GB",
                    flush=True,
                )
            print(f"  two workers are {seconds[1] / seconds[2]:.2f} times as fast as one")


if __name__ == "__main__":
    main()
