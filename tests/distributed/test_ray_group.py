import os
import signal
import time

import pyarrow as pa
import pytest
import torch

from prrl.distributed import actor_pool
from prrl.distributed.session import open_runtime
from prrl.io.files import read_text
from prrl.utils.errors import InputError, WorkerLostError


@pytest.fixture(scope="module")
def runtime(local_ray):
    with open_runtime(workers=2) as runtime:
        yield runtime


def get_actor_pids(runtime, worker_count=2):
    return runtime.create_group(os.getpid, [()] * worker_count).run_all(int)


def test_groups_are_assigned_round_robin_to_the_same_actors(runtime):
    first, second = get_actor_pids(runtime)
    assert len({first, second, os.getpid()}) == 3
    assert get_actor_pids(runtime, 3) == [first, second, first]


def test_results_are_in_rank_order_when_an_actor_hosts_several_workers(runtime):
    group = runtime.create_group(str, zip("abcde")).select_workers([1, 0, 2, 3, 1])
    assert group.run_each(str.__add__, zip("12345")) == ["b1", "a2", "c3", "d4", "b5"]
    derived = group.derive_group(str.__mul__, zip(range(5)))
    assert derived.group_by_process().run_all(dict) == [{0: "", 3: "ddd", 4: "bbbb"}, {1: "a", 2: "cc"}]


def test_an_input_error_in_a_worker_is_reraised_unwrapped(runtime):
    with pytest.raises(InputError, match=r"^missing\.txt: "):
        runtime.create_group(read_text, [("missing.txt",)])


def test_object_refs_cross_actors_and_derived_workers_stay_in_their_actor(runtime):
    group = runtime.create_group(os.getpid, [()] * 2)
    refs = group.submit_each(str, [()] * 2)
    swapped = group.derive_group(lambda pid, ref: (pid, int(ref.get()), os.getpid()), zip(refs[::-1]))
    first, second = group.run_all(int)
    assert list(swapped.stream_each(tuple, [()] * 2)) == [(first, second, first), (second, first, second)]


def test_a_table_slice_is_serialized_without_its_parent(runtime):
    table = pa.table({"text": [f"sentence {index}" for index in range(100_000)]})
    group = runtime.create_group(pa.table, [(table.slice(500, 10),)])
    assert group.run_all(lambda received: received.get_total_buffer_size())[0] < 1000


def test_restart_keeps_healthy_actors_and_replaces_dead_and_blocked_ones(runtime, monkeypatch):
    first, second = get_actor_pids(runtime)
    os.kill(first, signal.SIGKILL)
    with pytest.raises(WorkerLostError):
        get_actor_pids(runtime)
    runtime.restart()
    survivor, replacement = get_actor_pids(runtime)
    assert survivor == second and replacement != first

    monkeypatch.setattr(actor_pool, "_RESET_TIMEOUT_SECONDS", 0.5)
    runtime.create_group(int, [(600,)]).submit_each(time.sleep, [()])
    runtime.restart()
    assert survivor not in get_actor_pids(runtime)


def test_a_collective_sums_over_actors_and_recovers_from_a_rank_that_dies(runtime):
    def sum_values(workers, all_reduce, exit_value=None):
        total = torch.tensor(sum(worker["value"] for worker in workers))
        is_used = torch.tensor([total == 2, total == 5, False])
        if total == exit_value:
            os._exit(1)
        all_reduce(total)
        all_reduce(is_used)
        for worker in workers:
            worker["result"] = total.item(), is_used.tolist()

    arguments = [({"value": value},) for value in (1, 2, 4)]  # the first actor hosts 1 and 4
    with pytest.raises(WorkerLostError):
        runtime.create_group(dict, arguments).run_collective(sum_values, 2)
    runtime.restart()
    group = runtime.create_group(dict, arguments)
    for ranks in [0, 1, 2], [1, 0, 2]:  # another order needs another process group
        group.select_workers(ranks).run_collective(sum_values)
        assert group.run_all(dict.pop, "result") == [(7, [True, True, False])] * 3

    def fail_while_a_rank_waits(workers, all_reduce):
        if len(workers) == 1:
            read_text("missing.txt")
        all_reduce(torch.zeros(1))

    with pytest.raises(InputError):
        group.run_collective(fail_while_a_rank_waits)


def test_a_group_is_unusable_after_its_runtime_closes(local_ray):
    with open_runtime(workers=1) as runtime:
        group = runtime.create_group(os.getpid, [()])
    with pytest.raises(RuntimeError, match="is closed"):
        group.run_all(int)
