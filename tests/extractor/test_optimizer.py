from copy import deepcopy

import torch
from torch import nn

from prrl.extractor.gradients import sum_gradients
from prrl.extractor.optimizer import AdamState


def test_summed_replica_gradients_give_the_steps_of_torch_optimizers():
    generator = torch.Generator().manual_seed(0)
    actual = nn.Sequential(nn.Embedding(6, 2, sparse=True), nn.Linear(2, 3))
    expected, unused_row = deepcopy(actual), actual[0].weight[5].detach().clone()
    adam = AdamState(dict(actual.named_parameters()), {"0.weight": 0.01, "1.weight": 0.1, "1.bias": 0.1})
    optimizers = (
        torch.optim.SparseAdam(expected[0].parameters(), 0.02),
        torch.optim.Adam(expected[1].parameters(), 0.2),
    )
    for replica_count in 1, 2, 4, 1:
        replicas = [deepcopy(actual) for _ in range(replica_count)]
        for replica in replicas[-3:]:  # the first of four has no gradient
            rows, scale = torch.randint(5, (3,), generator=generator), torch.randn(3, generator=generator)
            for model in replica, expected:
                (model(rows) @ scale).sum().backward()
        adam.step(sum_gradients(replicas, None), learning_rate_scale=2)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())
    assert torch.equal(actual[0].weight[5], unused_row)
