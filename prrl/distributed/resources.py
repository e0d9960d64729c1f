"""Plans a job's CPUs and GPUs, and requests nodes from the cluster's autoscaler."""

import json
import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import ray
from ray._private import ray_constants, state
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental import internal_kv

from prrl.utils.errors import PrrlError

TIMEOUT_VARIABLE = "PRRL_WORKER_WAIT"
_MAX_REQUESTED_WORKERS = 64  # the default request; a corpus has at most this many shards
_GPU_UNITS = 10_000  # Ray's resolution for fractional resources

type Resources = Mapping[str, float]
_logger = logging.getLogger(__name__)


class WorkerPlan(NamedTuple):
    world_size: int
    actor_count: int  # below `world_size` if the GPU nodes have fewer CPUs than that
    gpu_fraction: float


def plan_workers(workers: int | None, device: str, nodes: Sequence[Resources]) -> WorkerPlan:
    """Size a job for the free resources of each node. An actor needs a CPU on the node that has its GPU.

    >>> plan_workers(8, "auto", [{"CPU": 3, "GPU": 1}, {"CPU": 16}])
    WorkerPlan(world_size=8, actor_count=3, gpu_fraction=0.3333)
    """
    counts = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]

    def count_gpu_actors(actors_per_gpu: int) -> int:
        return sum(min(cpus, gpus * actors_per_gpu) for cpus, gpus in counts)

    if device == "cpu" or not count_gpu_actors(1):
        workers = workers or max(1, sum(cpus for cpus, _ in counts))
        return WorkerPlan(workers, workers, int(device == "cuda"))  # a GPU node may still join
    workers = workers or count_gpu_actors(1)
    actor_count = min(workers, count_gpu_actors(workers))
    actors_per_gpu = next(n for n in range(1, workers + 1) if count_gpu_actors(n) >= actor_count)
    return WorkerPlan(workers, actor_count, math.floor(_GPU_UNITS / actors_per_gpu) / _GPU_UNITS)


def request_nodes(workers: int | None, device: str) -> list[Resources]:
    """Let an autoscaling cluster grow to fit `workers`, and return the free resources of each node.

    The autoscaler does not publish its limits, so this creates demand and waits until no node is pending.
    """
    free, count = state.available_resources_per_node(), workers or _MAX_REQUESTED_WORKERS
    bundle = {"CPU": 1.0, "GPU": float(device == "cuda")}
    fits = sum(min(node.get(name, 0) for name in bundle if bundle[name]) for node in free.values()) >= count
    # Only `ray up` and KubeRay set this label. Other clusters also run an autoscaler, but a read-only one.
    managed = any("ray.io/node-group" in node["Labels"] for node in ray.nodes())
    if fits or not managed or not _get_autoscaler_status()[0]:
        return list(free.values())
    deadline, report_ids = time.monotonic() + get_start_timeout(), set()
    _logger.warning(f"Waiting up to {get_start_timeout()} s for the autoscaler to add nodes.")
    demand = [ray.util.placement_group([bundle]) for _ in range(count)]
    try:
        while time.monotonic() < deadline:
            report_id, has_pending_nodes = _get_autoscaler_status()
            report_ids.add(report_id)
            if len(report_ids) > 2 and not has_pending_nodes:  # the first two reports may predate the demand
                break
            time.sleep(0.5)
    finally:
        for group in demand:
            ray.util.remove_placement_group(group)
    # Ray reports released resources with a delay, so existing nodes keep their earlier figures.
    return [free.get(node_id, total) for node_id, total in state.total_resources_per_node().items()]


def get_start_timeout() -> int:
    """Return the number of seconds to wait for a node or an actor to start."""
    value = os.environ.get(TIMEOUT_VARIABLE, "60")
    if not value.isdecimal():
        raise PrrlError(f"{TIMEOUT_VARIABLE} must be an integer number of seconds, got {value!r}")
    return int(value)


def _get_autoscaler_status() -> tuple[float, bool]:
    """Return an id of the autoscaler's last report (0 if there is none), and whether nodes are pending."""
    if v1_report := internal_kv._internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS):
        report = json.loads(v1_report)
        nodes = report.get("autoscaler_report", {})
        return report["time"], bool(nodes.get("pending_nodes") or nodes.get("pending_launches"))
    reply = internal_kv.internal_kv_get_gcs_client().get_cluster_status()
    status = GetClusterStatusReply.FromString(reply).autoscaling_state
    pending_nodes = [*status.pending_instances, *status.pending_instance_requests]
    return status.last_seen_cluster_resource_state_version, bool(pending_nodes)
