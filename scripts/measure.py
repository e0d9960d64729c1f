"""Runs Python in a new process, and measures it with all the processes that it starts."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}


@dataclass
class Measurement:
    """Memory is in gigabytes, and excludes memory-mapped files."""

    seconds: float = 0
    peak: float = 0
    driver_seconds: float = 0  # of CPU
    driver_peak: float = 0
    other_seconds: float = 0
    output: str = ""


def measure(arguments: list[str], directory: Path, *, one_thread: bool = False) -> Measurement:
    result, child_seconds = Measurement(), {}
    with tempfile.TemporaryFile("w+") as output:
        start, environment = time.perf_counter(), os.environ | (ONE_THREAD if one_thread else {})
        driver = psutil.Popen(
            [sys.executable, *arguments], cwd=directory, env=environment, stdout=output, stderr=output
        )
        # Sampled, because the kernel's own peak for a child starts from its parent's size.
        while driver.poll() is None:
            with suppress(psutil.Error, OSError):
                children = driver.children(recursive=True)
                driver_memory = _read_gigabytes(driver, "RssAnon")
                child_memory = sum(_read_gigabytes(child, "RssAnon") for child in children)
                shared = max(_read_gigabytes(process, "RssShmem") for process in [driver, *children])
                result.peak, result.driver_peak = (
                    max(result.peak, driver_memory + child_memory + shared),
                    max(result.driver_peak, driver_memory),
                )
                result.driver_seconds = sum(driver.cpu_times()[:2])
                child_seconds |= {child.pid: sum(child.cpu_times()[:2]) for child in children}
            with suppress(psutil.TimeoutExpired):
                driver.wait(min(0.02 + (time.perf_counter() - start) / 50, 0.5))
        result.seconds, result.other_seconds = time.perf_counter() - start, sum(child_seconds.values())
        output.seek(0)
        result.output = output.read()
    if driver.returncode and "check" not in arguments:  # `check` exits with 1 on findings
        sys.exit(result.output)
    return result


def _read_gigabytes(process: psutil.Process, field: str) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e9
