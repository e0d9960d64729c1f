"""Sums the gradients of model replicas, within a process and over all processes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from prrl.distributed.worker_group import AllReduce

type Gradients = dict[str, Tensor]  # by parameter name; a sparse gradient is coalesced


def sum_gradients(replicas: Sequence[nn.Module], all_reduce: AllReduce | None) -> Gradients:
    """Return the sum of the replicas' gradients, on their device. A missing gradient counts as zero.

    Args:
        replicas: The replicas in this process. Only an `nn.Embedding` with `sparse` set may have a sparse
            gradient.
        all_reduce: Sums over the processes, or None if there is only this one.
    """
    local_gradients = list(map(_get_gradients, replicas))
    if len(replicas) == 1 and all_reduce is None:
        return local_gradients[0]
    parameters = {name: value for name, value in replicas[0].named_parameters() if value.requires_grad}
    # NCCL cannot reduce sparse tensors, so the rows that any replica used are reduced as a dense matrix.
    used_rows = {
        f"{name}.weight": _find_used_rows(f"{name}.weight", module.weight, local_gradients, all_reduce)
        for name, module in replicas[0].named_modules()
        if isinstance(module, nn.Embedding) and module.sparse and module.weight.requires_grad
    }
    shapes = [
        torch.Size([len(used_rows[name]), value.shape[1]]) if name in used_rows else value.shape
        for name, value in parameters.items()
    ]
    sizes = [shape.numel() for shape in shapes]
    bucket = next(iter(parameters.values())).new_zeros(sum(sizes))
    sums = dict(zip(parameters, map(Tensor.view, bucket.split(sizes), shapes, strict=True), strict=True))
    for gradients in local_gradients:
        for name, gradient in gradients.items():
            if name in used_rows:
                indices = torch.searchsorted(used_rows[name], gradient.indices()[0])
                sums[name].index_add_(0, indices, gradient.values())
            else:
                sums[name] += gradient
    if all_reduce:
        all_reduce(bucket)
    for name, rows in used_rows.items():
        sums[name] = torch.sparse_coo_tensor(
            rows[None], sums[name], parameters[name].shape, is_coalesced=True, check_invariants=False
        )
    return sums


def clip_gradients(gradients: Gradients, max_norm: float) -> None:
    """Scale all `gradients` in place, so that the total norm of the dense ones is at most `max_norm`."""
    dense = [gradient for gradient in gradients.values() if not gradient.is_sparse]
    scale = (max_norm / nn.utils.get_total_norm(dense)).clamp(max=1)
    sparse = [gradient.values() for gradient in gradients.values() if gradient.is_sparse]
    torch._foreach_mul_(dense + sparse, scale)


def _get_gradients(model: nn.Module) -> Gradients:
    return {
        name: parameter.grad.coalesce() if parameter.grad.is_sparse else parameter.grad
        for name, parameter in model.named_parameters()
        if parameter.grad is not None
    }


def _find_used_rows(
    name: str, table: Tensor, local_gradients: Sequence[Gradients], all_reduce: AllReduce | None
) -> Tensor:
    """Return the sorted rows of `table` that have a gradient in any replica of any process."""
    is_used = table.new_zeros(len(table), dtype=torch.bool)
    for gradients in local_gradients:
        if name in gradients:
            is_used[gradients[name].indices()[0]] = True
    if all_reduce:
        all_reduce(is_used)
    return is_used.nonzero().squeeze(1)
