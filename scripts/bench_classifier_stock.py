"""The baseline of bench_classifier.py: PCNN+ATT (Lin et al. 2016) as OpenNRE implements it, in float32."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from prrl.corpus import ragged
from prrl.corpus.bags import Bags, group_bags
from prrl.corpus.schema import find_indices
from prrl.extractor.config import ClassifierConfig
from prrl.extractor.model import Classifier, ModelSpec
from prrl.extractor.windows import DISTANCE_COUNT, MAX_DISTANCE

LENGTH = 128
BATCH_BAGS = 160


class StockPCNN(nn.Module):
    """Uses prrl's tokenizer, vocabulary and initial word vectors, and pads every sentence to LENGTH."""

    def __init__(self, rows: pa.Table, word_vectors: str) -> None:
        super().__init__()
        config = ClassifierConfig(word_vectors=word_vectors, context=LENGTH, max_tokens=LENGTH)
        reference = Classifier(ModelSpec.from_rows(rows, config))
        self.relations, self.prepare = reference.spec.relations, reference.encoder.prepare
        self.words = nn.Embedding.from_pretrained(reference.encoder.words.weight.detach(), freeze=False)
        self.to_head, self.to_tail = nn.Embedding(DISTANCE_COUNT, 5), nn.Embedding(DISTANCE_COUNT, 5)
        self.filters = nn.Conv1d(self.words.embedding_dim + 10, 230, 3, padding=1)
        self.dropout, self.output = nn.Dropout(0.5), nn.Linear(3 * 230, len(self.relations))
        self.inputs, self.bags = self.pad_rows(rows), group_bags(rows)
        self.labels = torch.tensor(
            find_indices(rows["relation"], self.relations)[self.bags.first_rows]
        ).long()
        self.optimizer, self.generator = torch.optim.Adam(self.parameters(), 1e-3), np.random.default_rng(0)

    def pad_rows(self, rows: pa.Table) -> Tensor:
        """Return [sentence, position, (word, head distance, tail distance, segment)]. Segment 0 pads."""
        windows = self.prepare(rows)
        padded = np.zeros((len(rows), LENGTH, 4), np.int64)
        segments = 1 + (windows.distances > MAX_DISTANCE).sum(1, keepdims=True)
        indices = ragged.get_segment_ids(windows.offsets), ragged.get_segment_positions(windows.offsets)
        padded[indices] = np.hstack([windows.features, segments])
        return torch.from_numpy(padded)

    def forward(self, batch: Tensor, sizes: list[int], labels: Tensor | None = None) -> Tensor:
        embeddings = [self.words(batch[..., 0]), self.to_head(batch[..., 1]), self.to_tail(batch[..., 2])]
        activations = self.filters(torch.cat(embeddings, 2).mT)
        masked = ((activations - 100 * (batch[:, None, :, 3] != segment)).relu() for segment in (1, 2, 3))
        encodings = torch.cat([nn.functional.max_pool1d(values, LENGTH)[..., 0] for values in masked], 1)
        bags, queries = self.dropout(encodings).split(sizes), self.output.weight
        if labels is None:
            return torch.stack(
                [self.output((queries @ bag.T).softmax(1) @ bag).softmax(1).diag() for bag in bags]
            )
        return self.output(
            torch.stack([(bag @ queries[r]).softmax(0) @ bag for bag, r in zip(bags, labels, strict=True)])
        )

    def train_epoch(self) -> None:
        self.train()
        order = self.generator.permutation(len(self.bags))
        for indices in np.array_split(order, -(-len(order) // BATCH_BAGS)):
            batch, labels = self.bags.take(indices), self.labels[indices]
            self.optimizer.zero_grad()
            logits = self(self.inputs[batch.rows], batch.sizes.tolist(), labels)
            nn.functional.cross_entropy(logits, labels).backward()
            self.optimizer.step()

    @torch.no_grad()
    def predict_probabilities(self, rows: pa.Table, bags: Bags) -> np.ndarray:
        self.eval()
        inputs = self.pad_rows(rows)
        batches = map(bags.take, np.array_split(np.arange(len(bags)), -(-len(bags) // BATCH_BAGS)))
        return torch.cat([self(inputs[batch.rows], batch.sizes.tolist()) for batch in batches]).numpy()
