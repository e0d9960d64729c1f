from functools import cache

import numpy as np
import pytest
import torch

from prrl.corpus.read import read_corpus
from prrl.datasets.relations import generate_corpus
from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.model import get_weights
from prrl.io.checkpoint import Checkpoint
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.selector.classifier_training import pretrain_classifier
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.joint import JointWorker
from prrl.selector.paper import train_paper_selector
from prrl.selector.reinforce import train_policy

SENTENCES = Sentences(read_corpus(generate_corpus(200).records).rows)
CONFIG = CleanConfig.load(
    method="paper",
    judge=False,
    policy={"episodes": 3, "updates": 2, "tau": 0.5},
    classifier={"hidden_size": 8, "epochs": 1, "precision": "float32"},
)


@cache
def get_pretrained():
    return pretrain_classifier(Job(CONFIG), SENTENCES.rows)


def select_rows(job_fields=(), **settings):
    job = Job(CleanConfig.load(CONFIG, **settings), **dict(job_fields))
    return train_paper_selector(
        job, SENTENCES, get_pretrained(), SENTENCES.match_patterns([]), SparseLogits()
    )


def test_target_network_moves_by_tau_in_encoder_and_head():
    initial = get_weights(get_pretrained())
    online, target = (
        get_weights(select_rows(policy={"episodes": 1, "tau": tau}).selector.classifier) for tau in (1, 0.25)
    )
    for name in "encoder.words.weight", "encoder.gru.weight_hh_l0", "head.output.weight":
        change = online[name] - initial[name]
        assert np.abs(change).max() > 1e-4
        np.testing.assert_allclose(target[name] - initial[name], 0.25 * change, atol=1e-6)


def test_states_and_rewards_come_from_the_updated_target_network():
    captured = []

    def train_and_capture(job, workers, trainer):
        result = train_policy(job, workers, trainer)
        trainer.refresh_rewards()
        [worker] = workers.workers
        captured.extend([worker.shard, worker.states, worker.reward])
        return result

    model = select_rows({"train_policy": train_and_capture}).selector.classifier
    shard, states, reward = captured
    encodings = model.encode(model.encoder.prepare(SENTENCES.rows.take_ref(shard.row_ids).get()))
    np.testing.assert_allclose(states.candidates, encodings, atol=1e-6)
    logits = model.head(torch.tensor(encodings), shard.offsets)
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(shard.labels).long())
    assert reward.empty_reward == pytest.approx(-loss.item(), abs=1e-5)


def test_classifier_trains_only_on_selected_rows():
    def update_without_selection(job, workers, trainer):
        [worker] = workers.workers
        assert len(workers.run_all(JointWorker.sample_selected_rows, 0, 1)[0]) == len(SENTENCES)
        worker.selected[:] = False
        trainer.update()
        return np.zeros(worker.states.size, np.float32), []

    model = select_rows({"train_policy": update_without_selection}).selector.classifier
    np.testing.assert_equal(get_weights(model), get_weights(get_pretrained()))


def test_resumed_run_equals_uninterrupted_run(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        select_rows({"checkpoint": Checkpoint(tmp_path), "observe": interrupt})
    episodes = []
    resumed = select_rows(
        {"checkpoint": Checkpoint(tmp_path, resume=True), "observe": lambda *args: episodes.append(args)}
    )
    expected = select_rows()
    assert len(episodes) == 2
    np.testing.assert_equal(resumed.logits, expected.logits)
    np.testing.assert_equal(*(get_weights(run.selector.classifier) for run in (resumed, expected)))


def test_world_size_affects_only_rounding():
    sharded = select_rows({"runtime": LocalRuntime(3)})
    np.testing.assert_allclose(sharded.logits, select_rows().logits, atol=1e-4)
