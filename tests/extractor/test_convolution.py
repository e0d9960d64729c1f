import numpy as np
import pytest
import torch
from torch.nn.functional import conv1d

from prrl.extractor.convolution import PooledConvolution, convolve_and_pool


def pool_each_sentence(inputs, weight, bias, segments):
    pooled = []
    for sentence in range(segments[-1] // 3 + 1):
        mask = segments // 3 == sentence
        activations = conv1d(inputs[mask].T, weight.permute(1, 2, 0), bias, padding=1).T.relu()
        for segment in range(3):
            selected = activations[segments[mask] % 3 == segment]
            pooled.append(selected.amax(0) if len(selected) else torch.zeros_like(bias))
    return torch.stack(pooled)


@pytest.mark.parametrize("lengths", [[1], [1, 1, 5], [256, 1, 255, 300, 2]])
@pytest.mark.parametrize("fused", [True, False])
def test_features_and_gradients_match_conv1d(lengths, fused):
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    segments = np.concatenate([3 * s + np.sort(generator.integers(3, size=n)) for s, n in enumerate(lengths)])
    layer, inputs = PooledConvolution(4, 6), torch.randn(len(segments), 4, requires_grad=True)
    torch.nn.init.normal_(layer.bias)
    arguments = inputs, layer.weight, layer.bias

    pooled = (layer(inputs, segments) if fused else convolve_and_pool(*arguments, segments)).view(-1, 6)
    expected = pool_each_sentence(*arguments, segments)
    torch.testing.assert_close(pooled, expected)
    upstream = torch.randn_like(pooled)
    torch.testing.assert_close(*(torch.autograd.grad(out, arguments, upstream) for out in (pooled, expected)))
