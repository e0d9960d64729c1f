"""Checks that a private Ray binds and contacts only loopback addresses."""

import ipaddress
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OFFLINE = ROOT / "scripts" / "offline"
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')

# Ray is imported first, as a user's program may do. Training opens gloo's listeners.
JOB = """
import os, subprocess, sys, prrl, ray, torch
from prrl.distributed.session import open_runtime
from prrl.extractor.config import TrainConfig
from prrl.extractor.fitting import fit_classifier
from tests.distributed.loopback import apply_loopback_settings
from tests.extractor.samples import SMALL_CLASSIFIER, generate_test_corpus
with open_runtime(workers=2) as runtime:
    config = TrainConfig.load({"classifier": SMALL_CLASSIFIER})
    fit_classifier(runtime, generate_test_corpus(40).rows, config)
    assert runtime.create_group(torch.distributed.get_rank, [(), ()]).run_all(int) == [0, 1]
    runtime.__exit__()  # frees the CPUs for Ray Data
    facts, output = [{"head": "Ann", "relation": "met", "tail": "Bo"}], f"{os.environ['HOME']}/a.jsonl"
    assert prrl.align(facts, [{"text": "Ann met Bo."}], output, workers=1).rows == 1

# A second session, which a subprocess joins with only the token and prrl's settings.
clean_environment = dict(os.environ)
with apply_loopback_settings():
    address = ray.init("local", num_cpus=1, include_dashboard=False).address_info["gcs_address"]
    join = f'''
from prrl.distributed.session import open_runtime
with open_runtime(address='{address}') as runtime:
    assert runtime.create_group(list, [('ab',)]).run_all(len) == [2]
'''
    token = {"RAY_AUTH_TOKEN": os.environ["RAY_AUTH_TOKEN"]}
    subprocess.run([sys.executable, "-c", join], env=clean_environment | token, check=True)
    ray.shutdown()
"""


def can_trace():
    tools = all(shutil.which(tool) for tool in ("strace", "unshare", "ip"))
    return tools and subprocess.run([OFFLINE, "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not can_trace(), reason="needs strace, iproute2 and Linux namespaces")
def test_starting_ray_training_and_joining_bind_and_contact_loopback_only(tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmmsg", "-o", trace]
    # With no inherited settings, only prrl's settings can make this pass.
    clear_environment = ["env", "-i", f"HOME={tmp_path}", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"]
    subprocess.run(
        [OFFLINE, *strace, *clear_environment, sys.executable, "-c", JOB], cwd=ROOT, check=True, timeout=600
    )

    calls = [(line, match) for line in trace.read_text().splitlines() if (match := ADDRESS.search(line))]
    assert any("bind(" in line for line, _ in calls)
    external_calls = [
        line
        for line, match in calls
        if not ipaddress.ip_address((match[1] or match[2]).removeprefix("::ffff:")).is_loopback
    ]
    assert external_calls == []
    assert not any("htons(9090)" in line for line, _ in calls)  # Ray Data's usage collection polls Prometheus
