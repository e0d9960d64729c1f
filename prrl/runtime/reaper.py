"""A subprocess that kills a private Ray's agents when the driver exits.

After SIGKILL of the driver, Ray's other processes exit at once, but its two agents linger for a minute.
"""

import subprocess
import sys
from contextlib import suppress

import psutil


def start_reaper() -> subprocess.Popen[bytes]:
    """Call after `ray.init`. The reaper acts when its stdin closes, which includes the driver's death."""
    from ray._private.worker import global_worker

    [raylet] = global_worker.node.all_processes["raylet"]
    agent_pids = [str(agent.pid) for agent in psutil.Process(raylet.process.pid).children()]
    command = [sys.executable, "-P", __file__, *agent_pids]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)  # out of Ctrl-C's reach


if __name__ == "__main__":
    # Looked up before the wait, so that psutil detects reused PIDs.
    agents = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[1:]]
    sys.stdin.read()
    for agent in agents:
        with suppress(psutil.NoSuchProcess):
            agent.kill()
