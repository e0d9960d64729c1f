import os
import socket
from pathlib import Path

import pytest

from prrl.distributed.session import open_runtime
from prrl.utils.errors import PrrlError


def get_thread_counts_and_auth_mode():
    import numba
    import pyarrow
    import threadpoolctl
    import torch
    from ray._raylet import AuthenticationMode, get_authentication_mode

    threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    threads |= {torch.get_num_threads(), pyarrow.cpu_count(), numba.config.NUMBA_NUM_THREADS}
    return threads, get_authentication_mode() == AuthenticationMode.TOKEN


def test_a_private_ray_caps_workers_and_restores_the_environment(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    with open_runtime(workers=500) as runtime:
        assert (runtime.world_size, Path.home()) == (1, tmp_path)
        assert runtime.create_group(get_thread_counts_and_auth_mode, [()]).run_all(tuple) == [({1}, True)]
    assert "--workers 500" in caplog.text
    assert "RAY_AUTH_TOKEN" not in os.environ and not (tmp_path / ".ray").exists()


@pytest.fixture
def forbid_ray_init(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("ray.init was called"))


@pytest.mark.parametrize(
    ("address", "variable"), [("local", ""), ("auto", "local"), ("ray://127.0.0.1:1", ""), ("no-port", "")]
)
def test_an_address_never_starts_a_ray(forbid_ray_init, monkeypatch, address, variable):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    with pytest.raises(PrrlError, match="could not join Ray"):
        open_runtime(address=address).__enter__()


def test_an_unreachable_address_fails_immediately(forbid_ray_init):
    with socket.socket() as reserved, pytest.raises(PrrlError, match="refused"):
        reserved.bind(("127.0.0.1", 0))
        open_runtime(address=f"127.0.0.1:{reserved.getsockname()[1]}").__enter__()
