"""Named-entity recognition with a pretrained token classifier."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any

import torch

from prrl.alignment.entity_types import PERSON, TypedSpan
from prrl.utils.devices import resolve_device, resolve_device_name
from prrl.utils.errors import InputError
from prrl.utils.inference import Int8Encoder, is_supported, map_in_threads
from prrl.utils.pretrained import load_pretrained

_MAX_TOKENS = 256
_BATCH_SIZES = {"cpu": 16, "cuda": 128}
_ADVICE = "Name another model with --ner-model, or pass --entities without --ner"
_OUTSIDE = "O"
_LABEL = re.compile(r"(?:([BIESLU])[-_])?(.*)")
_TYPE_NAMES = {"PERSON": PERSON}
# Text after which a name continues, whatever the next tag: a hyphen, an apostrophe, `&` or an initial.
_NAME_CONTINUATION = re.compile(r"(?<=\w)[-'’&]|(?:(?<=\b\w)|(?<=\b[SM]t))\. ?")
_GENERATION = re.compile(r"(?: ?,)? [JS]r\b")

type _Tagger = Callable[[list[list[int]]], list[list[int]]]  # from token ids to label indices


class EntityRecognizer:
    """A token classifier with BIO, BIOES or plain type labels. On a CPU, a BERT-like one runs in int8.

    Args:
        name: A model name on the Hugging Face hub, or a local directory.
        device: auto, cpu or cuda.

    Raises:
        InputError: If the model cannot be loaded, or has no label `O`.
    """

    def __init__(self, name: str, device: str = "auto") -> None:
        try:
            model, self._tokenizer = load_pretrained(name, "AutoModelForTokenClassification")
        except InputError as error:
            raise InputError(f"{error.cause}\n{_ADVICE}", name) from None
        self._labels = model.config.id2label
        if _OUTSIDE not in self._labels.values():
            raise InputError(f"this is not a named-entity model: it has no label `O`. {_ADVICE}", name)
        if resolve_device_name(device) == "cpu" and is_supported(model.config.to_dict()):
            self._tag_windows = _create_int8_tagger(model)
        else:
            self._tag_windows = partial(_tag_in_batches, model.to(resolve_device(device)), self._tokenizer)
        self._max_tokens = min(_MAX_TOKENS, getattr(model.config, "max_position_embeddings", _MAX_TOKENS))

    def find_spans(self, texts: Sequence[str]) -> list[list[TypedSpan]]:
        """Return the entities of each text, in order. A long text is read in overlapping windows."""
        if not texts:
            return []
        overlap = self._max_tokens // 4
        encoded = self._tokenizer(
            list(texts),
            truncation=True,
            max_length=self._max_tokens,
            stride=overlap,
            return_overflowing_tokens=True,
        )
        labels = self._tag_windows(encoded["input_ids"])
        words: list[dict[int, TypedSpan]] = [{} for _ in texts]
        for index, window, window_labels in zip(
            encoded["overflow_to_sample_mapping"], encoded.encodings, labels, strict=True
        ):
            # Each half of an overlap is taken from the window in which it has more context.
            found, previous_word = words[index], None
            tokens = [*zip(window.word_ids, window.offsets, window_labels, strict=False)]
            for word, (start, end), label in tokens[overlap // 2 if found else 0 :]:
                if word is None:
                    continue
                if word in found and (word == previous_word or found[word].start < start):
                    found[word] = found[word]._replace(end=end)  # a word has the label of its first token
                else:
                    found[word] = TypedSpan(start, end, self._labels[label])
                previous_word = word
        return [merge_words(text, found.values()) for text, found in zip(texts, words, strict=True)]


def _create_int8_tagger(model: Any) -> _Tagger:
    weights = {name: value.numpy() for name, value in model.state_dict().items()}
    encoder = Int8Encoder(model.config.to_dict(), weights)
    weight, bias = weights["classifier.weight"].T, weights["classifier.bias"]

    def tag_window(ids: list[int]) -> list[int]:
        return (encoder.encode_embeddings(encoder.word_embeddings[ids]) @ weight + bias).argmax(1).tolist()

    return partial(map_in_threads, tag_window)


@torch.inference_mode()
def _tag_in_batches(model: Any, tokenizer: Any, windows: list[list[int]]) -> list[list[int]]:
    """Windows of similar length share a batch. The result includes labels for the padding."""
    order, labels = sorted(range(len(windows)), key=lambda index: len(windows[index])), dict[int, list[int]]()
    for batch in batched(order, _BATCH_SIZES[model.device.type], strict=False):
        features = {"input_ids": [windows[index] for index in batch]}
        inputs = tokenizer.pad(features, padding_side="right", return_tensors="pt", verbose=False)
        labels.update(zip(batch, model(**inputs.to(model.device)).logits.argmax(2).tolist(), strict=True))
    return [labels[index] for index in range(len(windows))]


def merge_words(text: str, words: Iterable[TypedSpan]) -> list[TypedSpan]:
    """Merge the labelled words of `text` into entities.

    >>> words = [(0, 1, "B-PER"), (1, 2, "O"), (3, 5, "B-PER"), (7, 11, "B-LOC"), (12, 15, "I-LOC")]
    >>> [tuple(span) for span in merge_words("J. Wu, Tarn Bay", map(TypedSpan._make, words))]
    [(0, 5, 'PER'), (7, 15, 'LOC')]
    """
    spans: list[TypedSpan] = []
    is_open = False
    for start, end, label in words:
        start += text.startswith(" ", start)  # SentencePiece includes the preceding space
        if spans and spans[-1].type == PERSON and _GENERATION.fullmatch(text, spans[-1].end, end):
            spans[-1] = spans[-1]._replace(end=end)
        elif label == _OUTSIDE:
            is_open = False
        elif any(map(str.isalnum, text[start:end])):  # no entity starts or ends with punctuation
            tag, entity_type = _LABEL.findall(label)[0]
            entity_type = _TYPE_NAMES.get(entity_type.upper(), entity_type.upper())
            is_same_type = bool(spans) and spans[-1].type == entity_type
            is_inside = is_open and (tag in ("I", "E", "L") or (is_same_type and not tag))
            if is_inside or (is_same_type and _NAME_CONTINUATION.fullmatch(text, spans[-1].end, start)):
                start, _, entity_type = spans.pop()
            spans.append(TypedSpan(start, end, entity_type))
            is_open = True
    return spans
