"""Recovery from driver failures with `--resume`."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from prrl.io.output import CHECKPOINT_NAME
from prrl.utils.errors import InputError, PrrlError
from tests.distributed import jobs

# After its second checkpoint, the driver prints the PIDs of its descendants and waits for the signal.
DRIVER_SCRIPT = """
import pathlib, signal, sys, time, psutil
from tests.distributed import jobs

def pause():
    print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
with jobs.inject_faults({("labelling", 2): pause}):
    jobs.run_content_learn(pathlib.Path(sys.argv[1]), workers=1)
"""


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_a_stopped_driver_leaves_no_process_and_resumes(tmp_path, signal_name):
    run, root = tmp_path / "run", Path(__file__).parents[2]
    command = [sys.executable, "-c", DRIVER_SCRIPT, run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=root, start_new_session=True) as driver:
        children = [psutil.Process(int(pid)) for pid in driver.stdout.readline().split()]
        assert "raylet" in {child.name() for child in children}
        if signal_name == "SIGINT":
            os.killpg(driver.pid, signal.SIGINT)  # Ctrl-C signals the whole process group
        else:
            driver.kill()
    jobs.wait_until(lambda: not any(map(is_alive, children)), timeout=45)  # 60 s without the reaper
    assert [path.name for path in run.glob("[!.]*")] == [CHECKPOINT_NAME]

    with jobs.inject_faults() as expected_stages:
        expected = jobs.run_content_learn(tmp_path / "uninterrupted")
    with jobs.inject_faults() as stages:
        assert jobs.run_content_learn(run, resume=True) == expected
    assert stages == expected_stages[2:]
    assert {path.name for path in run.iterdir()} == {path.name for path in tmp_path.glob("uninterrupted/*")}


def test_a_failed_write_leaves_the_last_checkpoint(tmp_path):
    with jobs.inject_faults() as expected_stages:
        expected = jobs.run_clean(tmp_path / "uninterrupted")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    with jobs.inject_faults({("policy", jobs.EPISODES): fill_disk}) as stages:
        with pytest.raises(PrrlError, match="could not write"):
            try:
                jobs.run_clean(tmp_path / "run")
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert "final" not in stages
        assert jobs.run_clean(tmp_path / "run", resume=True) == expected
    assert stages == expected_stages


def test_resume_rejects_changed_settings_changed_data_and_a_truncated_checkpoint(tmp_path):
    with jobs.inject_faults({("policy", 1): raise_interrupt}), pytest.raises(KeyboardInterrupt):
        jobs.run_clean(tmp_path)
    with pytest.raises(InputError, match="seed changed from 0 to 1"):
        jobs.run_clean(tmp_path, resume=True, seed=1)
    with pytest.raises(InputError, match="the data changed"):
        jobs.run_clean(tmp_path, jobs.SENTENCES[1:], resume=True)
    (tmp_path / CHECKPOINT_NAME).write_bytes((tmp_path / CHECKPOINT_NAME).read_bytes()[:-1])
    with pytest.raises(InputError, match="the checkpoint is"):
        jobs.run_clean(tmp_path, resume=True)
