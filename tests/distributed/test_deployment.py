"""Quick checks of cluster/ and k8s/. scripts/check_ray_up and scripts/check_k8s are the thorough ones."""

import re
import shlex
from pathlib import Path

import pytest
import typer
import yaml

from prrl.cli.main import app
from prrl.runtime.local_ray import NO_USAGE_STATS

ROOT = Path(__file__).parents[2]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


def read_yaml(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.mark.parametrize("file", sorted((ROOT / "cluster").glob("*.yaml")), ids=lambda file: file.stem)
def test_ray_up_files_install_this_project_and_disable_usage_stats(file):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(read_yaml(file))  # merges Ray's defaults, which must all be overridden
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
    for role in "head", "worker":
        setup = " ".join(config[f"{role}_setup_commands"])
        assert config[f"{role}_setup_commands"] == read_yaml(file)["setup_commands"]
        assert "--constraint ~/prrl/constraints.txt ~/prrl" in setup and PYTHON_VERSION in setup
        start = config[f"{role}_start_ray_commands"][-1]
        assert all(f"{name}={value}" in start for name, value in NO_USAGE_STATS.items())
        assert "0.0.0.0" not in start


def test_cloud_nodes_have_no_public_address():
    aws, gcp = read_yaml("cluster/aws.yaml"), read_yaml("cluster/gcp.yaml")
    assert aws["provider"]["use_internal_ips"] and gcp["provider"]["use_internal_ips"]
    for node_type in aws["available_node_types"].values():
        assert {"SubnetIds", "SecurityGroupIds"} <= node_type["node_config"].keys()
    for node_type in gcp["available_node_types"].values():
        assert [list(interface) for interface in node_type["node_config"]["networkInterfaces"]] == [
            ["subnetwork"]
        ]


def test_the_ray_cluster_passes_the_operator_validation():
    cluster = read_yaml("k8s/cluster/raycluster.yaml")
    spec, [pinned] = cluster["spec"], re.findall(r"(?m)^ray==(.+)", (ROOT / "constraints.txt").read_text())
    assert (spec["rayVersion"], spec["authOptions"]) == (pinned, {"mode": "token"})
    assert spec["enableInTreeAutoscaling"]  # otherwise maxReplicas has no effect
    assert len(cluster["metadata"]["name"]) <= 53
    assert all(g["minReplicas"] <= g["replicas"] <= g["maxReplicas"] for g in spec["workerGroupSpecs"])


def test_the_image_has_the_required_python():
    assert f"FROM python:{PYTHON_VERSION}-" in (ROOT / "k8s/Dockerfile").read_text()


def test_every_pod_is_private_and_has_the_shared_storage():
    spec, claim = (
        read_yaml("k8s/cluster/raycluster.yaml")["spec"],
        read_yaml("k8s/storage.yaml")["metadata"]["name"],
    )
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    for group in spec["headGroupSpec"], *spec["workerGroupSpecs"]:
        pod = group["template"]["spec"]
        assert {v["name"]: v["value"] for v in pod["containers"][0]["env"]}.items() >= NO_USAGE_STATS.items()
        assert pod["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim


def test_the_ray_job_is_a_command_that_can_be_retried():
    job = read_yaml("k8s/job/rayjob.yaml")
    _, command, *arguments = shlex.split(job["spec"]["entrypoint"])
    parsed = typer.main.get_command(app).commands[command].make_context(command, arguments).params
    assert (parsed["address"], parsed["resume"]) == ("auto", True)
    assert len(job["metadata"]["name"]) <= 47
