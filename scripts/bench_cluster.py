"""The driver's CPU time and memory on a simulated cluster: several Ray nodes on this machine.

The input is a directory of generated JSON Lines files. Every process has one thread.
"""

import argparse
import itertools
import os
import random
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson
import psutil
from measure import measure
from ray.cluster_utils import Cluster

import prrl
from prrl.datasets.relations import generate_corpus
from prrl.runtime import local_ray

_FILE_ROWS = 100_000
_INITIALS = b"BDFGKMPRSTVZ"  # of the generated names, and of no other word
_COMMANDS = {
    "clean": "clean -o run --no-judge --no-model",
    "apply": "clean -o applied --from trained",
    "predict": "predict trained -o facts.parquet",
    "align": "align facts.jsonl -o aligned.jsonl",
}
_NODE = {"num_cpus": 1, "object_store_memory": 768 << 20}


def write_shards(directory: Path, row_count: int) -> None:
    """Write one generated corpus repeatedly, with the names' initials permuted in each file."""
    records = generate_corpus(min(row_count, _FILE_ROWS)).records.drop_columns("id").to_pylist()
    content = b"".join(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records)
    directory.mkdir()
    for index in range(-(-row_count // _FILE_ROWS)):
        initials = random.Random(index).sample(_INITIALS, len(_INITIALS)) if index else _INITIALS
        table = bytes.maketrans(_INITIALS, bytes(initials))
        (directory / f"part-{index}.jsonl").write_bytes(content.translate(table))


def write_models(directory: Path) -> None:
    """Write a run with a small classifier, and facts about the entities of the first shard."""
    records = generate_corpus(2000).records
    classifier = {"encoder": "pcnn", "word_vectors": "none", "hidden_size": 16, "name_size": 0, "epochs": 3}
    prrl.clean(records, directory / "trained", judge=False, classifier=classifier)
    facts = (
        {"head": r["h"]["id"], "relation": r["relation"], "tail": r["t"]["id"]} for r in records.to_pylist()
    )
    (directory / "facts.jsonl").write_bytes(b"\n".join(map(orjson.dumps, facts)))


@contextmanager
def start_cluster(node_count: int) -> Iterator[str]:
    """Start a head without CPUs and `node_count` nodes, on loopback, and yield the address."""
    with (
        local_ray._patch_driver_settings(),
        local_ray._create_private_environment() as environment,
        local_ray._patch_environment(environment),
    ):
        cluster = Cluster(True, head_node_args=_NODE | {"num_cpus": 0, "include_dashboard": False})
        try:
            for _ in range(node_count):
                cluster.add_node(**_NODE)
            yield cluster.address
        finally:
            cluster.shutdown()


@contextmanager
def sample_workers() -> Iterator[dict[int, float]]:
    """Yield a mapping that receives the CPU seconds of each Ray worker process, but of no daemon."""
    seconds: dict[int, float] = {}
    stopped = threading.Event()

    def sample() -> None:
        while not stopped.wait(0.5):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if process.name().startswith("ray::") and "Agent" not in process.cmdline()[0]:
                        seconds[process.pid] = sum(process.cpu_times()[:2])

    threading.Thread(target=sample, daemon=True).start()
    yield seconds
    stopped.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000_000])
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--commands", nargs="+", choices=_COMMANDS, default=["clean"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, start_cluster(options.nodes) as address:
        directory, os.environ["PRRL_CACHE_DIR"] = Path(temporary), temporary
        if options.commands != ["clean"]:
            write_models(directory)
        for row_count in options.rows:
            write_shards(directory / str(row_count), row_count)
        for name, row_count in itertools.product(options.commands, options.rows):
            command = f"-m prrl {_COMMANDS[name]} {row_count} --overwrite --address {address}"
            with sample_workers() as seconds:
                result = measure(command.split(), directory, one_thread=True)
            share = result.driver_seconds / (result.driver_seconds + sum(seconds.values()))
            print(
                f"{name}, {row_count:,} rows: the driver {result.driver_seconds:.1f} s of CPU ({share:.1%}) "
                f"and {result.driver_peak:.2f} GB; the workers {sum(seconds.values()):.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
