"""Training speed of a transformer encoder beside the Hugging Face Trainer, and reproducibility under a seed.

Both sides get the same encoder, cropped token ids, precision and mean batch size. The first epoch of each is
reported separately, since it includes warm-up. The Trainer needs the `accelerate` package.
"""

import argparse
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import transformers
import yaml

from prrl.corpus.read import read_corpus
from prrl.corpus.schema import find_indices
from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.config import TrainConfig
from prrl.extractor.fitting import fit_classifier
from prrl.extractor.model import Classifier, ModelSpec, get_weights
from prrl.extractor.training import TrainerGroup
from prrl.utils.pretrained import load_pretrained

EPOCHS = 3
REPEATED_ROWS = 3000


def read_clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_prrl(rows: pa.Table, spec: ModelSpec) -> tuple[np.ndarray, int]:
    """Return each epoch's seconds, and the steps of an epoch."""
    trainers = TrainerGroup(LocalRuntime(), rows, spec, device="auto")
    times = [read_clock()]
    for epoch in range(EPOCHS):
        trainers.train_epoch(epoch, "")
        times.append(read_clock())
    return np.diff(times), int(trainers.state_dict()["steps"][0]) // EPOCHS


def time_stock_trainer(rows: pa.Table, spec: ModelSpec, batch_size: int) -> np.ndarray:
    """Return each epoch's seconds."""
    backbone, tokenizer = load_pretrained(spec.config.encoder, "AutoModel")
    backbone.config.num_labels = len(spec.relations)
    windows = Classifier(spec).encoder.prepare(rows)
    tokens = np.where(windows.tokens < 0, tokenizer.mask_token_id, windows.tokens).tolist()
    labels = find_indices(rows["relation"], spec.relations).tolist()
    dataset = [
        {"input_ids": tokens[start:end], "label": label}
        for (start, end), label in zip(pairwise(windows.offsets), labels, strict=True)
    ]
    times = []

    class EpochTimer(transformers.TrainerCallback):
        def on_epoch_begin(self, *arguments: object, **options: object) -> None:
            times.append(read_clock())

    with tempfile.TemporaryDirectory() as directory:
        transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_config(backbone.config),
            transformers.TrainingArguments(
                directory,
                per_device_train_batch_size=batch_size,
                num_train_epochs=EPOCHS,
                bf16=torch.cuda.is_available(),
                save_strategy="no",
                logging_strategy="no",
                disable_tqdm=True,
            ),
            train_dataset=dataset,
            processing_class=tokenizer,
            callbacks=[EpochTimer()],
        ).train()
    return np.diff([*times, read_clock()])


def measure_speed(rows: pa.Table, config: TrainConfig) -> None:
    """Every sentence is read once per epoch, so large bags are cut to `bag_sentences` beforehand."""
    bags = rows.to_pandas().groupby(["head_id", "tail_id", "relation"])
    rows = rows.filter((bags.cumcount() < config.classifier.bag_sentences).to_numpy())
    spec = ModelSpec.from_rows(rows, config.classifier)
    seconds, step_count = time_prrl(rows, spec)
    batch_size = round(len(rows) / step_count)
    print(f"{len(rows):,} sentences, {batch_size} per step; sentences/s by epoch")
    print("prrl   ", (len(rows) / seconds).round(), flush=True)
    stock_seconds = time_stock_trainer(rows, spec, batch_size)
    print("Trainer", (len(rows) / stock_seconds).round())
    print(f"ratio over all epochs: {stock_seconds.sum() / seconds.sum():.2f}", flush=True)


def check_reproducibility(rows: pa.Table, config: TrainConfig) -> None:
    word_encoders = ({"encoder": name, "word_vectors": "none"} for name in ("pcnn", "bgru"))
    for classifier in config.classifier.model_dump(), *word_encoders:
        settings = TrainConfig.load(classifier=classifier | {"epochs": 1}, validation_share=0)
        first, second = (get_weights(fit_classifier(LocalRuntime(), rows, settings).model) for _ in range(2))
        difference = max(np.abs(first[name] - second[name]).max() for name in first)
        print(
            f"{classifier['encoder']}: largest difference between two runs' weights: {difference}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--settings", default="{}", help="a YAML config of `prrl train`")
    arguments = parser.parse_args()
    corpus, config = read_corpus(arguments.corpus), TrainConfig.load(yaml.safe_load(arguments.settings))
    rows = corpus.rows.filter(corpus.usable)
    measure_speed(rows, config)
    check_reproducibility(rows[:REPEATED_ROWS], config)


if __name__ == "__main__":
    main()
