import numpy as np
import torch

from prrl.extractor.attention import BagAttention


def test_a_bag_is_scored_from_the_weighted_mean_of_its_sentences():
    torch.manual_seed(0)
    head, encodings = BagAttention(4, 3), torch.randn(6, 4)
    for parameter in head.parameters():
        torch.nn.init.normal_(
            parameter, std=30
        )  # scores large enough to overflow a softmax that does not subtract the maximum
    expected = [head.output((bag @ head.query).softmax(0) @ bag) for bag in encodings.split([1, 3, 2])]
    torch.testing.assert_close(
        head(encodings, np.array([0, 1, 4, 6])), torch.stack(expected), atol=1e-3, rtol=1e-4
    )


def test_bag_size_feature_is_clipped_to_max_count():
    head = BagAttention(1, 1, max_count=3)
    torch.nn.init.ones_(head.count_weights)
    one, two, three, five = head(torch.zeros(11, 1), np.array([0, 1, 3, 6, 11])).flatten().tolist()
    assert one == head.output.bias.item() < two < three
    assert abs(five - three) < 1e-6
