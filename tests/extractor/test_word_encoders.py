import pytest
import torch

from prrl.extractor.config import ClassifierConfig
from prrl.extractor.model import Classifier, ModelSpec
from prrl.extractor.word_encoders import BGRUEncoder
from tests.extractor.samples import SMALL_CLASSIFIER


@pytest.mark.parametrize("run", [BGRUEncoder.run_cells, BGRUEncoder.run_packed])
def test_bgru_states_match_one_sentence_at_a_time(training_rows, run):
    encoder = Classifier(ModelSpec.from_rows(training_rows, ClassifierConfig.load(SMALL_CLASSIFIER))).encoder
    windows = encoder.prepare(training_rows[:20])
    assert 1 < len(set(windows.lengths)) < len(windows)
    inputs = encoder.append_positions(encoder.embed_tokens(windows), windows)
    outputs = torch.cat([encoder.gru(sentence)[0] for sentence in inputs.split(windows.lengths.tolist())])
    torch.testing.assert_close(run(encoder, inputs, windows), sum(outputs.chunk(2, 1)))
