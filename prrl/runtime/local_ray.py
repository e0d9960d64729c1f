"""The only module that starts or joins Ray.

With its defaults, Ray queries cloud-metadata addresses, looks up a route to a public DNS server, and listens
on every interface. A Ray started here does none of that.
"""

import logging
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from prrl.runtime.reaper import start_reaper
from prrl.utils.errors import PrrlError

# The second variable suppresses the report that usage statistics are disabled.
NO_USAGE_STATS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
_CONNECT_TIMEOUT_SECONDS = 15
_LOGGING_OPTIONS: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def connect(cores: int | None, address: str | None) -> Iterator[None]:
    """Connect to Ray for the duration of the block. An existing connection is reused and left open.

    Args:
        cores: The CPU count of a private Ray, or None for all CPUs.
        address: `HOST:PORT` or `auto` joins a running cluster. None starts a private, loopback-only Ray.

    Raises:
        PrrlError: If the cluster at `address` cannot be joined.
    """
    if is_connected():
        yield
        return
    with _patch_driver_settings(), _start_private_ray(cores) if address is None else _join_cluster(address):
        yield


@contextmanager
def _start_private_ray(cores: int | None) -> Iterator[None]:
    import ray

    with _create_private_environment() as environment, ExitStack() as after_shutdown:
        try:
            # Ray's processes inherit the private HOME. The caller's is restored once they have started.
            with _patch_environment(environment):
                ray.init("local", num_cpus=cores, include_dashboard=False, **_LOGGING_OPTIONS)
            after_shutdown.enter_context(start_reaper())
            yield
        finally:
            ray.shutdown(wait_for_processes=True)


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    import ray
    from ray._common.network_utils import parse_address
    from ray._private.services import canonicalize_bootstrap_address

    try:
        # With "local", here or in RAY_ADDRESS, `ray.init` would start a new Ray with its defaults.
        resolved = canonicalize_bootstrap_address(address)
        if resolved is None or "://" in resolved:
            raise ValueError("--address and RAY_ADDRESS take HOST:PORT or auto; --workers starts a local Ray")
        # Ray itself retries an unreachable address for many minutes.
        socket.create_connection(parse_address(resolved), _CONNECT_TIMEOUT_SECONDS).close()
        ray.init(resolved, **_LOGGING_OPTIONS)
    except (OSError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise PrrlError(f"could not join Ray at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _patch_driver_settings() -> Iterator[None]:
    """Disable usage statistics and the route lookup. On a cluster, the driver takes its node's address."""
    from ray._private import ray_constants

    # After one worker fails, the errors of its peers are never fetched, and Ray would print their tracebacks.
    variables = NO_USAGE_STATS | {"RAY_IGNORE_UNHANDLED_ERRORS": "1"}
    with _patch_environment(variables), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def _create_private_environment() -> Iterator[Mapping[str, str]]:
    """Yield the environment variables of a private Ray, with a HOME and a token for one session."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # The user's packages, model cache and credentials must stay reachable under the private HOME.
    user_paths = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": Path.home() / ".cache",
        "XDG_CONFIG_HOME": Path.home() / ".config",
        "AWS_CONFIG_FILE": Path.home() / ".aws" / "config",
        "AWS_SHARED_CREDENTIALS_FILE": Path.home() / ".aws" / "credentials",
    }
    with tempfile.TemporaryDirectory(prefix="prrl-home-") as home, ExitStack() as stack:
        # Ray skips the metadata requests only if it finds this file in HOME.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        # Ray caches the first token that it loads, which is invalid for any other session.
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        yield {name: os.environ.get(name, str(path)) for name, path in user_paths.items()} | {
            "HOME": home,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
            "RAY_worker_niceness": "0",  # at Ray's default priority, workers starve on a loaded machine
        }


@contextmanager
def _patch_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Unlike `patch.dict`, this keeps other variables that are set inside the block."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)
