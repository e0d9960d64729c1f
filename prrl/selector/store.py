"""Saves and loads a trained selector.

Format version 2 added the symmetric relations, 3 the judge record, and 4 the model of the alternatives.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from prrl.io.checkpoint import State
from prrl.io.metadata import read_metadata, write_metadata
from prrl.judge.active_sampling import Judgments
from prrl.judge.external import JudgeRecord
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.language import Pattern
from prrl.selector.alternatives import AlternativeModel
from prrl.selector.best import SignalSelector
from prrl.selector.constraints import build_constraints
from prrl.selector.job import Job, Selection, Selector
from prrl.utils.errors import InputError

FORMAT_VERSION = 4
_METADATA_FILE, _ARRAYS_FILE, _ENCODER_DIRECTORY = "selector.json", "selector.safetensors", "encoder"


@dataclass(frozen=True)
class StoredSelector:
    """`judgments` and `judge_record` are about the rows that it was trained on; `review` builds on them."""

    selector: Selector
    patterns: list[Pattern]
    pattern_weights: np.ndarray
    judgments: Judgments | None
    judge_record: JudgeRecord
    alternative_model: AlternativeModel | None

    @property
    def symmetric_relations(self) -> list[str]:
        return self.selector.symmetric_relations if isinstance(self.selector, SignalSelector) else []

    def apply(self, job: Job, sentences: Sentences, answers: SparseLogits) -> Selection:
        matches = sentences.match_patterns(self.patterns)
        constraints = build_constraints(len(sentences), matches, self.pattern_weights, answers)
        selection = Selection(
            self.selector, *self.selector.apply(job, sentences, constraints.shifts), constraints
        )
        if not self.alternative_model:
            return selection
        model = replace(self.alternative_model, residuals=SparseLogits())
        return selection.add_alternatives(model.predict(sentences))

    def save(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        parts: dict[str, Any] = {
            "policy": self.selector,
            "judge_record": self.judge_record,
            "judge": self.judgments,
            "alternatives": self.alternative_model,
        }
        state = State.from_parts({name: part.state_dict() for name, part in parts.items() if part})
        (directory / _ARRAYS_FILE).write_bytes(state.serialize_arrays())
        if classifier := getattr(self.selector, "classifier", None):
            classifier.save(directory / _ENCODER_DIRECTORY)
        content = {
            "state": "encodings" if classifier else "signals",
            "patterns": [
                {**vars(pattern), "trust": trust}
                for pattern, trust in zip(self.patterns, self.pattern_weights.tolist(), strict=True)
            ],
            "parts": state.values,
        }
        write_metadata(directory / _METADATA_FILE, "selector", FORMAT_VERSION, content)

    @classmethod
    def load(cls, directory: Path) -> StoredSelector:
        saved = read_metadata(directory / _METADATA_FILE, "selector", FORMAT_VERSION)
        try:
            parts = State(saved["parts"], safetensors.numpy.load_file(directory / _ARRAYS_FILE)).parts()
            selector: Selector
            if saved["state"] == "signals":
                if saved["format_version"] == 1:
                    parts["policy"].values["symmetric"] = []
                selector = SignalSelector.from_state_dict(parts["policy"])
            else:
                from prrl.extractor.model import Classifier  # only this kind of selector needs torch
                from prrl.selector.paper import EncodingSelector

                selector = EncodingSelector.from_state_dict(
                    parts["policy"], Classifier.load(directory / _ENCODER_DIRECTORY)
                )
            patterns = [Pattern(p["relation"], tuple(p["elements"]), p["negated"]) for p in saved["patterns"]]
            trust = np.array([pattern["trust"] for pattern in saved["patterns"]])
            return cls(
                selector,
                patterns,
                trust,
                Judgments.from_state_dict(parts["judge"]) if "judge" in parts else None,
                JudgeRecord.from_state_dict(parts["judge_record"])
                if "judge_record" in parts
                else JudgeRecord(),
                AlternativeModel.from_state_dict(parts["alternatives"]) if "alternatives" in parts else None,
            )
        except (KeyError, TypeError, OSError, safetensors.SafetensorError) as error:
            raise InputError(f"the selector is damaged: {error!r}", directory) from None
