"""Applies prrl's loopback-only settings to a Ray that a test starts without `connect`."""

from contextlib import contextmanager

from prrl.runtime import local_ray

# Frequent health checks detect a dead node sooner. A slow node keeps the default timeout per check.
HEALTH_CHECKS = {"health_check_period_ms": 200, "health_check_initial_delay_ms": 0}
HEAD_NODE = {"num_cpus": 0, "include_dashboard": False, "_system_config": HEALTH_CHECKS}


@contextmanager
def apply_loopback_settings():
    with (
        local_ray._patch_driver_settings(),
        local_ray._create_private_environment() as environment,
        local_ray._patch_environment(environment),
    ):
        yield
