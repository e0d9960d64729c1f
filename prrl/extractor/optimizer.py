"""Adam over dense and sparse gradients."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import functional

from prrl.extractor.gradients import Gradients

_ADAM_OPTIONS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "maximize": False}


class AdamState:
    """State for torch's functional Adam. Unlike `torch.optim.Adam`, it does not import `torch._dynamo`."""

    def __init__(self, parameters: Mapping[str, Tensor], learning_rates: Mapping[str, float]) -> None:
        self._parameters, self._learning_rates = parameters, learning_rates
        self.step_count = 0
        self.exp_avg = {name: torch.zeros_like(value) for name, value in parameters.items()}
        self.exp_avg_sq = {name: torch.zeros_like(value) for name, value in parameters.items()}

    @torch.no_grad()
    def step(self, gradients: Gradients, learning_rate_scale: float) -> None:
        """Update the parameters in place: with Adam, or with SparseAdam where the gradient is sparse."""
        self.step_count += 1
        groups = defaultdict(list)
        for name, gradient in gradients.items():
            groups[self._learning_rates[name], gradient.is_sparse].append(name)
        for (learning_rate, is_sparse), names in groups.items():
            parameters, values, means, squares = (
                [source[name] for name in names]
                for source in (self._parameters, gradients, self.exp_avg, self.exp_avg_sq)
            )
            options: dict[str, Any] = _ADAM_OPTIONS | {"lr": learning_rate * learning_rate_scale}
            if is_sparse:
                functional.sparse_adam(
                    parameters, values, means, squares, [self.step_count] * len(names), **options
                )
            else:
                steps = parameters[0].new_full([len(names)], self.step_count - 1)  # `adam` increments them
                options |= {"fused": True, "amsgrad": False, "weight_decay": 0}
                functional.adam(parameters, values, means, squares, [], list(steps), **options)
