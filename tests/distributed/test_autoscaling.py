"""Worker planning under Ray's real autoscalers, with a node provider that starts nodes on this machine."""

import socket
import tempfile
from contextlib import suppress

import psutil
import pytest
import ray
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID
from ray.cluster_utils import Cluster

from prrl.distributed.resources import _get_autoscaler_status
from prrl.distributed.session import open_runtime
from prrl.runtime.local_ray import connect
from tests.distributed.jobs import wait_until
from tests.distributed.loopback import apply_loopback_settings

WORKER_RESOURCES = {"CPU": 2, "object_store_memory": 100 * 2**20}
CLUSTER_CONFIG = {
    "cluster_name": "test",
    "max_workers": 1,
    "idle_timeout_minutes": 5,
    "provider": {
        # The type "fake_multinode" needs a defaults file that Ray's wheel lacks.
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": WORKER_RESOURCES, "node_config": {}, "min_workers": 0, "max_workers": 1},
    },
    **{key: {} for key in ("auth", "file_mounts")},
    **{key: [] for key in ("cluster_synced_files", "initialization_commands", "setup_commands")},
    **{f"{role}_{step}_commands": [] for role in ("head", "worker") for step in ("setup", "start_ray")},
}


@pytest.mark.parametrize("autoscaler_v2", ["0", "1"])
def test_the_default_plan_includes_nodes_that_the_autoscaler_can_add(tmp_path, monkeypatch, autoscaler_v2):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    provider = CLUSTER_CONFIG["provider"] | {"gcs_address": f"127.0.0.1:{port}"}
    (config_file := tmp_path / "cluster.yaml").write_text(
        yaml.safe_dump(CLUSTER_CONFIG | {"provider": provider})
    )
    with apply_loopback_settings(), tempfile.TemporaryDirectory() as logs:
        variables = {
            "RAY_TMPDIR": logs,
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": autoscaler_v2,
            "RAY_NODE_TYPE_NAME": "ray.head.default",
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "PRRL_WORKER_WAIT": "300",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        head = {"gcs_server_port": port, "include_dashboard": False, "autoscaling_config": str(config_file)}
        head["env_vars"] = {"RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            with connect(None, cluster.address):
                wait_until(lambda: _get_autoscaler_status()[0])
                assert ray.cluster_resources()["CPU"] == 1
                with open_runtime(address=cluster.address) as runtime:
                    assert runtime.world_size == 3
        finally:
            # `shutdown` does not know the nodes that the autoscaler started.
            [monitor] = cluster.head_node.all_processes["monitor"]
            for process in psutil.Process(monitor.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            cluster.shutdown()
