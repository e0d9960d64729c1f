"""Data-parallel training of the classifier.

Each worker holds a model replica and a shard of bags. In each step the workers all-reduce their gradients and
apply the sum. Batches and dropout are keyed by bag and row, so the world size affects only rounding.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from prrl.corpus import ragged
from prrl.corpus.bag_shards import BagShard, split_bag_shards
from prrl.corpus.bags import Bags
from prrl.corpus.sharding import Rows, ShardedTable
from prrl.distributed.worker_group import AllReduce, ObjectRef, Runtime
from prrl.evaluation.extraction import PrecisionRecallCurve
from prrl.extractor.determinism import use_deterministic_kernels
from prrl.extractor.encoder import Weights
from prrl.extractor.gradients import Gradients, clip_gradients, sum_gradients
from prrl.extractor.model import Classifier, ModelSpec, get_weights, load_weights, migrate_weights
from prrl.extractor.optimizer import AdamState
from prrl.io.config import flatten_mapping
from prrl.utils.devices import resolve_device
from prrl.utils.progress import track
from prrl.utils.random import derive_key, draw_uniform, mix_key

_BLOCK_COUNT = 64
_TARGET_STEPS_PER_EPOCH = 500
_AVERAGE_UPDATES_PER_EPOCH = 10
_STEPS_PER_CALL = 16  # between two updates of the progress bar


class TrainerGroup:
    """Trains a classifier one epoch at a time, with one `Trainer` per worker.

    Args:
        runtime: Hosts the trainers.
        rows: Usable training rows. Every row mask below has one element for each.
        spec: The model to train.
        seed: Seed of the initial weights.
        device: auto, cpu or cuda.
        weights: Weights to continue from, instead of the initial weights.
        confidence: For each row, the probability that its label is correct. It is the target of the
            sentence head if there is one, and weights the bag loss otherwise.
        soft_labels: Without a sentence head, apply that head's loss to the bag head's sentence logits.
    """

    def __init__(
        self,
        runtime: Runtime,
        rows: Rows,
        spec: ModelSpec,
        *,
        seed: int = 0,
        device: str = "cpu",
        weights: Weights | None = None,
        confidence: np.ndarray | None = None,
        soft_labels: bool = False,
    ) -> None:
        table, self._config = ShardedTable.from_table(rows), spec.config
        shards = split_bag_shards(
            table, spec.relations, runtime.world_size, _BLOCK_COUNT, spec.config.bag_sentences
        )

        def build_arguments(shard: BagShard) -> tuple[object, ...]:
            shard_confidence = None if confidence is None else confidence[shard.row_ids]
            text = table.take_ref(shard.row_ids)
            return shard, text, spec, seed, device, weights, shard_confidence, soft_labels

        self._workers = runtime.create_group(Trainer, map(build_arguments, shards))
        self._row_ids = [shard.row_ids for shard in shards]

    def select_rows(self, mask: np.ndarray) -> None:
        """Restrict the following epochs to the rows in the boolean `mask`. Initially all are selected."""
        self._workers.run_each(Trainer.select_rows, self._split_mask(mask))

    def train_epoch(self, key: int, name: str) -> float:
        """Train for one epoch, and return the mean loss per bag (0 if no row is selected).

        Args:
            key: Random key of the epoch's sampling, batches and dropout, from `derive_key`.
            name: Label of the progress bar.
        """
        config, bag_count = self._config, sum(self._workers.run_all(Trainer.sample_bags, key))
        if not bag_count:
            return 0.0
        # Larger batches amortize the gradient exchange and a GPU's kernel launches.
        growth = min(max(bag_count / (config.batch_bags * _TARGET_STEPS_PER_EPOCH), 1), config.batch_growth)
        step_count = math.ceil(bag_count / (config.batch_bags * growth))
        batch_sizes = np.sum(self._workers.run_all(Trainer.assign_batches, step_count, growth), axis=0)
        calls = list(batched(np.flatnonzero(batch_sizes).tolist(), _STEPS_PER_CALL, strict=False))
        for batch_indices in track(calls, f"Training the classifier, {name}"):
            self._workers.run_collective(train_steps, batch_indices)
        return sum(self._workers.run_all(Trainer.get_epoch_loss)) / bag_count

    def compute_auc(self, mask: np.ndarray) -> float:
        """Return the AUC of the averaged weights on the rows in `mask`, which must cover whole bags."""
        results = self._workers.run_each(Trainer.predict_bags, self._split_mask(mask))
        bag_ids, probabilities, labels = map(np.concatenate, zip(*results, strict=True))
        order = np.argsort(bag_ids)  # makes tie-breaking independent of the world size
        truth = labels[order, None] == np.arange(1, probabilities.shape[1])
        return PrecisionRecallCurve.from_scores(probabilities[order, 1:], truth).auc

    def get_weights(self, *, averaged: bool = False) -> Weights:
        """Return the current weights, or their average over about the last quarter of the steps."""
        return self._workers.select_workers([0]).run_all(Trainer.get_weights, averaged)[0]

    def state_dict(self) -> Weights:
        """Return the weights, their average and the optimizer state, but not the row selection."""
        return self._workers.select_workers([0]).run_all(Trainer.state_dict)[0]

    def load_state_dict(self, state: Weights) -> None:
        """Restore the result of `state_dict`, which may come from a different world size."""
        self._workers.run_all(Trainer.load_state_dict, migrate_weights(state))

    def _split_mask(self, mask: np.ndarray) -> list[tuple[np.ndarray]]:
        return [(mask[row_ids],) for row_ids in self._row_ids]


def train_steps(
    trainers: Sequence[Trainer], all_reduce: AllReduce | None, batch_indices: Sequence[int]
) -> None:
    """Take one optimizer step per batch on this process's `trainers`, in sync with the other processes."""
    max_norm = trainers[0].config.max_gradient_norm
    with use_deterministic_kernels(trainers[0].model.encoder.device):
        for batch_index in batch_indices:
            for trainer in trainers:
                trainer.compute_gradients(batch_index)
            gradients = sum_gradients([trainer.model for trainer in trainers], all_reduce)
            if max_norm:
                clip_gradients(gradients, max_norm)
            for trainer in trainers:
                trainer.apply_gradients(gradients)


class Trainer:
    """One worker's model replica, optimizer and shard. Row masks and `confidence` are in shard order."""

    def __init__(
        self,
        shard: BagShard,
        rows: ObjectRef[pa.Table],
        spec: ModelSpec,
        seed: int,
        device: str,
        weights: Weights | None,
        confidence: np.ndarray | None,
        soft_labels: bool,
    ) -> None:
        self.shard, self.config, self.confidence, self.soft_labels = (
            shard,
            spec.config,
            confidence,
            soft_labels,
        )
        model = Classifier(spec, seed) if weights is None else Classifier.from_weights(spec, weights)
        self.model = model.to(resolve_device(device))
        self.inputs = model.encoder.prepare(rows.get())
        self.selected = np.ones(len(shard.row_ids), bool)
        self.parameters = dict(model.named_parameters())
        self.average = {name: value.detach().clone() for name, value in self.parameters.items()}
        rates = {
            name: model.encoder.get_learning_rate(name.removeprefix("encoder.")) for name in self.parameters
        }
        self.optimizer = AdamState(self.parameters, rates)

    def select_rows(self, mask: np.ndarray) -> None:
        self.selected = mask

    def sample_bags(self, key: int) -> int:
        """Sample up to `bag_sentences` selected rows of each bag, and return the number of nonempty bags."""
        bag_of_row = ragged.get_segment_ids(self.shard.offsets)
        priorities = np.where(self.selected, draw_uniform(key, self.shard.row_ids), 2)
        order = np.lexsort((priorities, bag_of_row))
        within_limit = ragged.get_segment_positions(self.shard.offsets) < self.config.bag_sentences
        rows = order[self.selected[order] & within_limit]
        sizes = np.bincount(bag_of_row[rows], minlength=len(self.shard.bag_ids))
        self._bags, self._key = Bags(rows, ragged.compute_offsets(sizes)), key
        return int(np.count_nonzero(sizes))

    def assign_batches(self, step_count: int, growth: float) -> np.ndarray:
        """Shuffle the bags into batches with an equal fraction of every block, and return their sizes."""
        self._epoch_loss = torch.zeros((), dtype=torch.float64, device=self.model.encoder.device)
        self._learning_rate_scale = growth**0.5  # the square root scaling rule for Adam
        bags = np.flatnonzero(self._bags.sizes)
        bags = bags[np.lexsort((mix_key(self._key, self.shard.bag_ids[bags]), self.shard.blocks[bags]))]
        blocks = self.shard.blocks[bags]
        block_sizes = np.bincount(blocks)
        positions = ragged.get_segment_positions(ragged.compute_offsets(block_sizes))
        steps = ((positions + draw_uniform(self._key, blocks)) / block_sizes[blocks] * step_count).astype(int)
        sizes = np.bincount(steps, minlength=step_count)
        self._batches = Bags(bags[np.argsort(steps, kind="stable")], ragged.compute_offsets(sizes))
        return sizes

    def compute_gradients(self, batch_index: int) -> None:
        """Set the parameters' `grad` for this shard's bags of a batch, or to None if it has none."""
        self.model.zero_grad()
        bags = self._batches.take(np.array([batch_index])).rows
        if len(bags) == 0:
            return
        batch, encoder = self._bags.take(bags), self.model.encoder
        windows, dropout_mask = self.inputs.take(batch.rows), self._draw_dropout_mask(batch.rows)
        labels = encoder.to_indices(self.shard.labels[bags])

        def backpropagate(embeddings: Tensor) -> Tensor:
            loss = self._compute_loss(encoder(windows, embeddings) * dropout_mask, batch, labels)
            (loss / self.config.batch_bags).backward()
            return loss.detach()

        # Detaching gives the embedding table one sparse gradient for both passes.
        embeddings = encoder.embed_tokens(windows)
        detached = embeddings.detach().requires_grad_()
        self._epoch_loss += backpropagate(detached)  # a tensor, because `item` would wait for the GPU
        if self.config.adversarial:
            backpropagate(
                detached + self.config.adversarial * _compute_perturbation(detached, windows.offsets)
            )
        embeddings.backward(detached.grad)

    def get_epoch_loss(self) -> float:
        return self._epoch_loss.item()

    def apply_gradients(self, gradients: Gradients) -> None:
        """Take an optimizer step, and periodically update the polynomial-decay average of the weights."""
        warmup = min((self.optimizer.step_count + 1) / max(self.config.warmup_steps, 1), 1)
        self.optimizer.step(gradients, warmup * self._learning_rate_scale)
        interval = max(len(self._batches) // _AVERAGE_UPDATES_PER_EPOCH, 1)
        update_count, remainder = divmod(self.optimizer.step_count, interval)
        if remainder == 0:
            for name, value in self.parameters.items():
                self.average[name].lerp_(value.detach(), 4 / (update_count + 3))

    def predict_bags(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the ids, probabilities under the averaged weights, and labels of the bags in `mask`."""
        bags = np.flatnonzero(mask[self.shard.offsets[:-1]])
        rows, offsets = ragged.select_segments(self.shard.offsets, bags)
        weights = get_weights(self.model)
        self.model.load_state_dict(self.average, strict=False)
        probabilities, _ = self.model.predict_probabilities(self.inputs.take(rows), offsets)
        load_weights(self.model, weights)
        return self.shard.bag_ids[bags], probabilities, self.shard.labels[bags]

    def get_weights(self, averaged: bool) -> Weights:
        return get_weights(self.model) | (_copy_arrays(self.average) if averaged else {})

    def state_dict(self) -> Weights:
        return _copy_arrays(self._get_state_tensors()) | {"steps": np.array([self.optimizer.step_count])}

    def load_state_dict(self, state: Weights) -> None:
        self.optimizer.step_count = int(state["steps"][0])
        for name, value in self._get_state_tensors().items():
            value.detach().copy_(torch.tensor(state[name]))

    def _get_state_tensors(self) -> dict[str, Tensor]:
        moments = {"means": self.optimizer.exp_avg, "squares": self.optimizer.exp_avg_sq}
        return flatten_mapping({"weights": self.parameters, "average": self.average, **moments})

    def _compute_loss(self, encodings: Tensor, batch: Bags, labels: Tensor) -> Tensor:
        """Return the sum over the bags and, with a sentence head or `soft_labels`, over their sentences."""
        head, sentence_head = self.model.head, self.model.sentence_head
        confidence = np.ones(len(batch.rows)) if self.confidence is None else self.confidence[batch.rows]
        if sentence_head or self.confidence is None:
            loss = cross_entropy(head(encodings, batch.offsets), labels, reduction="sum")
            if not sentence_head:
                return loss
            return loss + _compute_sentence_loss(sentence_head(encodings), batch, labels, confidence)
        # Attention is proportional to the confidence, and a bag's weight is its maximum.
        logits, scores = head.score_sentences(encodings)
        scores = scores + scores.new_tensor(confidence).clamp(min=1e-4).log()
        weights = encodings.new_tensor(np.maximum.reduceat(confidence, batch.offsets[:-1]))
        loss = weights @ cross_entropy(
            head.pool_logits(logits, scores, batch.offsets), labels, reduction="none"
        )
        return loss + _compute_sentence_loss(logits, batch, labels, confidence) if self.soft_labels else loss

    def _draw_dropout_mask(self, rows: np.ndarray) -> Tensor:
        encoder, probability = self.model.encoder, self.config.dropout
        element_ids = self.shard.row_ids[rows, None] * encoder.size + np.arange(encoder.size)
        draws = draw_uniform(derive_key(self._key, "dropout"), element_ids)
        return torch.tensor(draws >= probability, device=encoder.device) / (1 - probability)


def _compute_sentence_loss(logits: Tensor, batch: Bags, labels: Tensor, confidence: np.ndarray) -> Tensor:
    """The target is the bag's label with probability `confidence`, and the null relation otherwise."""
    log_probabilities, weights = logits.log_softmax(1), logits.new_tensor(confidence)
    sentence_labels = labels[labels.new_tensor(ragged.get_segment_ids(batch.offsets))]
    label_terms = log_probabilities.gather(1, sentence_labels[:, None]).squeeze(1)
    return -weights @ label_terms - (1 - weights) @ log_probabilities[:, 0]


def _compute_perturbation(embeddings: Tensor, offsets: np.ndarray) -> Tensor:
    """Scale each sentence's gradient to the RMS norm of its embeddings (Miyato et al. 2017)."""
    assert embeddings.grad is not None
    sentence_ids = torch.from_numpy(ragged.get_segment_ids(offsets)).to(embeddings.device)
    squares = torch.stack([embeddings.detach().square().sum(1), embeddings.grad.square().sum(1)], 1)
    value_sums, gradient_sums = squares.new_zeros(len(offsets) - 1, 2).index_add_(0, sentence_ids, squares).T
    scale = (value_sums / squares.new_tensor(np.diff(offsets))).sqrt() / (gradient_sums.sqrt() + 1e-12)
    return embeddings.grad * scale[sentence_ids, None]


def _copy_arrays(tensors: Mapping[str, Tensor]) -> Weights:
    return {name: value.detach().cpu().numpy().copy() for name, value in tensors.items()}
