"""Scheduling and fault recovery on a cluster of several Ray nodes on this machine."""

import json
import os
import signal
import tempfile
import threading
from contextlib import nullcontext
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import ray
from ray.cluster_utils import Cluster
from threadpoolctl import threadpool_limits

import prrl
from prrl.alignment.document_splits import stream_documents
from prrl.distributed import session
from prrl.distributed.ray_group import RayRuntime, RayWorkerGroup
from prrl.distributed.session import open_data_runtime, open_runtime, run_job
from prrl.distributed.worker_group import LocalRuntime
from prrl.io.checkpoint import Checkpoint
from prrl.runtime.local_ray import connect
from prrl.tuning.config import SweepConfig
from prrl.tuning.sweep import _plan_concurrency
from prrl.utils.errors import PrrlError, WorkerLostError
from tests.distributed import jobs
from tests.distributed.loopback import HEAD_NODE, apply_loopback_settings

WORKER_NODE = {"num_cpus": 1, "num_gpus": 1}  # Ray schedules a declared GPU without checking that it exists


@pytest.fixture(scope="module")
def shared_cluster():
    with (
        apply_loopback_settings(),
        tempfile.TemporaryDirectory() as logs,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", logs)
        patch.setenv("PRRL_WORKER_WAIT", "300")
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        cluster = Cluster(initialize_head=True, head_node_args=HEAD_NODE)
        try:
            with connect(None, cluster.address):
                yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture
def cluster(shared_cluster):
    """A head with no CPU and two idle worker nodes, whatever an earlier test did."""
    while len(shared_cluster.worker_nodes) < 2:
        shared_cluster.add_node(**WORKER_NODE)
    jobs.wait_until(lambda: {"CPU": 2, "GPU": 2}.items() <= ray.available_resources().items())
    return shared_cluster


@pytest.fixture
def options(cluster):
    return {"address": cluster.address, "workers": 2}


@pytest.fixture
def kill_actor(monkeypatch):
    """Kill an actor of the running job: a worker, or with `reserve_cpu=False` the learner."""
    runtimes = []
    monkeypatch.setattr(RayRuntime, "__enter__", lambda self: runtimes.append(self) or self)

    def kill(reserve_cpu=True):
        [pid] = runtimes[-1].create_group(os.getpid, [()], reserve_cpu=reserve_cpu).run_all(int)
        os.kill(pid, signal.SIGKILL)

    return kill


def remove_worker_node(cluster):
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    jobs.wait_until(lambda: ray.cluster_resources()["CPU"] == 1)


def test_clean_recovers_from_a_lost_actor_in_every_stage(options, kill_actor, tmp_path, monkeypatch, caplog):
    files = [tmp_path / f"part{index}.parquet" for index in range(3)]  # so that rows move between nodes
    for index, file in enumerate(files):
        pq.write_table(jobs.SENTENCES.slice(100 * index, 100), file)
    with monkeypatch.context() as patch, threadpool_limits(1), jobs.inject_faults() as expected_stages:
        patch.setattr(session, "open_runtime", lambda *_: nullcontext(LocalRuntime(2)))
        expected = jobs.run_clean(tmp_path / "local", files, device="cpu")

    stream_each, writing_faults = RayWorkerGroup.stream_each, []

    def fail_then_stream(*args):
        if writing_faults:
            writing_faults.pop()()
        return stream_each(*args)

    monkeypatch.setattr(RayWorkerGroup, "stream_each", fail_then_stream)
    faults = {
        ("policy", 1): kill_actor,
        ("policy", 2): lambda: kill_actor(reserve_cpu=False),
        ("final", 1): kill_actor,
        ("final", jobs.EPOCHS): lambda: writing_faults.append(kill_actor),
    }
    with threadpool_limits(1), jobs.inject_faults(faults) as stages:
        assert jobs.run_clean(tmp_path / "cluster", files, device="cpu", **options) == expected
    assert caplog.text.count("A worker was lost") == len(faults)
    assert stages == expected_stages  # no episode or epoch ran twice


def test_content_learn_recovers_from_lost_actors_and_nodes(
    cluster, options, kill_actor, tmp_path, monkeypatch, caplog
):
    def replace_node():
        remove_worker_node(cluster)
        cluster.add_node(**WORKER_NODE)

    def shrink_cluster():
        assert "Only 1 of 2 workers started" not in caplog.text
        remove_worker_node(cluster)
        monkeypatch.setenv("PRRL_WORKER_WAIT", "1")

    expected = jobs.run_content_learn(tmp_path / "local")
    faults = {
        ("labelling", 1): kill_actor,
        ("labelling", 2): replace_node,
        ("learning", 1): kill_actor,
        ("learning", 2): shrink_cluster,
    }
    with jobs.inject_faults(faults):
        assert jobs.run_content_learn(tmp_path / "cluster", **options) == expected
    assert caplog.text.count("A worker was lost") == len(faults)
    assert "Only 1 of 2 workers started" in caplog.text


def test_align_on_ray_data_writes_the_rows_of_one_process(options, tmp_path, monkeypatch):
    records = jobs.SENTENCES.to_pylist()
    facts = [{"head": r["h"]["id"], "relation": r["relation"], "tail": r["t"]["id"]} for r in records[::2]]
    lines = [json.dumps({"text": record["text"]}) + "\n" for record in records]
    (texts := tmp_path / "texts").mkdir()
    (texts / "a.jsonl").write_text("".join(lines[:200]))  # read in byte ranges
    (texts / "b.txt").write_text("\n".join(record["text"] for record in records[150:]))
    inputs = facts, [texts, jobs.SENTENCES.select(["text"])]  # only the driver has the table
    settings = {"na_ratio": 0.05, "test_share": 0.3}
    expected = prrl.align(*inputs, tmp_path / "local.jsonl", **settings)
    monkeypatch.setitem(stream_documents.__kwdefaults__, "size", 4000)
    result = prrl.align(*inputs, tmp_path / "ray.jsonl", sharded=True, **settings, **options)

    assert (result.relations, result.unmatched) == (expected.relations, expected.unmatched)
    for directory, file in (result.output, expected.output), (result.test_output, expected.test_output):
        shards = sorted(directory.glob("part-*"))
        assert len(shards) > 4 and "".join(map(Path.read_text, shards)) == file.read_text()
    (texts / "a.jsonl").write_text("".join(lines[:200]) + "{\n")
    with pytest.raises(PrrlError, match=r"a\.jsonl, line 201: "):
        prrl.align(*inputs, tmp_path / "bad.jsonl", **options)


def test_a_stream_recomputes_the_block_of_a_killed_worker_and_may_use_gpus(cluster, tmp_path):
    with open_data_runtime(None, cluster.address, "auto") as runtime:
        stream = runtime.create_stream([tmp_path / "killed"]).map(jobs.exit_once).materialize()
        assert list(stream.map(jobs.list_visible_gpus, use_gpu=True)) == ["0"]


def test_a_job_that_always_kills_its_worker_terminates(cluster, monkeypatch):
    monkeypatch.setattr(session, "MAX_FAILURES", 2)
    with pytest.raises(WorkerLostError, match="lost 2 times at the same step"):
        run_job(lambda runtime: runtime.create_group(os._exit, [(1,)]), Checkpoint(), 1, cluster.address)


def test_too_many_workers_time_out(cluster, monkeypatch):
    monkeypatch.setenv("PRRL_WORKER_WAIT", "1")
    with pytest.raises(PrrlError, match="of 3 workers started: the cluster has 2 CPUs"):
        open_runtime(3, cluster.address).__enter__()


@pytest.mark.parametrize(("device", "visible_gpus"), [("auto", "0"), ("cpu", "")])
def test_actors_see_only_the_gpus_that_they_reserve(cluster, device, visible_gpus):
    # Three workers exceed the GPU nodes' CPUs, so two actors host them.
    with open_runtime(3 if visible_gpus else None, cluster.address, device) as runtime:
        arguments = [("CUDA_VISIBLE_DEVICES",)] * runtime.world_size
        assert runtime.world_size == (3 if visible_gpus else 2)
        assert set(runtime.create_group(os.getenv, arguments).run_all(str)) == {visible_gpus}
        assert runtime.create_group(os.getenv, arguments[:1], reserve_cpu=False).run_all(str) == [""]


def test_a_relative_path_resolves_on_actors_as_on_the_driver(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.json").write_text("{}")
    with open_runtime(1, cluster.address) as runtime:
        assert runtime.create_group(Path, [("config.json",)]).run_all(Path.read_text) == ["{}"]


def test_a_sweep_waits_for_the_nodes_of_one_trial(cluster, monkeypatch):
    sweep = SweepConfig.load(target="content", space={"search.migrants": [1]}, trial_workers=2)
    remove_worker_node(cluster)
    with monkeypatch.context() as patch, pytest.raises(PrrlError, match="needs 2 CPUs, but the sweep has 1"):
        patch.setenv("PRRL_WORKER_WAIT", "0")
        _plan_concurrency(sweep, None, cluster.address)
    results = []
    thread = threading.Thread(target=lambda: results.append(_plan_concurrency(sweep, None, cluster.address)))
    thread.start()
    cluster.add_node(**WORKER_NODE)
    thread.join()
    assert results == [1]
