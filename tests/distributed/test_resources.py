import pytest

from prrl.distributed.resources import plan_workers

GPU_NODE, CPU_NODE = {"CPU": 3, "GPU": 1}, {"CPU": 8}


@pytest.mark.parametrize(
    ("workers", "device", "nodes", "expected"),
    [
        (None, "auto", [CPU_NODE, CPU_NODE], (16, 16, 0)),
        (None, "cpu", [GPU_NODE, CPU_NODE], (11, 11, 0)),
        (None, "auto", [GPU_NODE, GPU_NODE, CPU_NODE], (2, 2, 1)),
        (None, "auto", [{"GPU": 1}, CPU_NODE], (8, 8, 0)),  # a GPU without a CPU cannot host an actor
        (3, "auto", [GPU_NODE], (3, 3, 0.3333)),
        (6, "cuda", [GPU_NODE, CPU_NODE], (6, 3, 0.3333)),
        (6, "auto", [{"CPU": 1, "GPU": 1}, {"CPU": 8, "GPU": 1}], (6, 6, 0.2)),
        (2, "cuda", [CPU_NODE], (2, 2, 1)),  # waits for GPU nodes
        (None, "auto", [{}], (1, 1, 0)),
    ],
)
def test_every_planned_actor_fits_on_a_node(workers, device, nodes, expected):
    assert plan_workers(workers, device, nodes) == expected
