"""Reading of frames and their texts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from prrl.content.config import FrameConfig
from prrl.content.frames.builder import FrameBuilder, concatenate_frames
from prrl.content.frames.graph import NONE, Frames, KeyPath, Notation, ShardedTexts
from prrl.content.frames.notation import normalize_notation
from prrl.content.frames.records import RecordList, get_source_path, is_directory, read_frame_blocks
from prrl.content.frames.values import format_value
from prrl.content.garbage_collection import pause_garbage_collection
from prrl.distributed.worker_group import LocalRuntime, Runtime
from prrl.io.files import FilePath, get_suffix, read_text
from prrl.io.records import RecordBlock
from prrl.io.sources import RECORD_SUFFIXES, RecordSource
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list

MAX_TEXT_CHARACTERS = 1_000_000


@dataclass
class _Shard:
    """A parsed block of records. A missing id is ""."""

    frames: Frames
    locations: list[str]
    texts: list[str]
    float_nodes: np.ndarray


@pause_garbage_collection()
def read_frames(
    source: RecordSource,
    config: FrameConfig | None = None,
    texts: RecordSource | None = None,
    runtime: Runtime | None = None,
    notation: Mapping[KeyPath, Notation] | None = None,
    blocks: Iterable[RecordBlock | RecordList] | None = None,
) -> Frames:
    """Read frames. The runtime's workers parse the records and keep the texts.

    Args:
        source: A file, a table or an iterable of records.
        config: Field names and notation settings.
        texts: A separate source of texts, joined by id or by line number.
        runtime: Defaults to the current process.
        notation: The notation of each path, from a rule file. If None, it is inferred from the values.
        blocks: The blocks of `source`, if the caller has already read them.

    Returns:
        The frames, in input order.

    Raises:
        InputError: If a record is malformed or too large, an id is missing or repeated, or no fact exists.
    """
    config, runtime, file = config or FrameConfig(), runtime or LocalRuntime(), get_source_path(source)
    blocks = read_frame_blocks(source, config) if blocks is None else blocks
    workers = runtime.create_group(_parse_block, ((block, config, file) for block in blocks))
    parsed = workers.run_all(attrgetter("frames", "locations", "float_nodes"))
    locations = [location for _, shard_locations, _ in parsed for location in shard_locations]
    if not locations:
        raise InputError("there are no records", file)
    frames = concatenate_frames([shard for shard, *_ in parsed])
    ids = _validate_ids(frames.ids, locations, config, file)
    frames.ids = ids or [str(index + 1) for index in range(len(locations))]
    bounds = [0, *accumulate(len(shard) for shard, *_ in parsed)]
    if texts is None:
        shards = workers.derive_group(attrgetter("texts"))
    else:
        joined = _join_texts(texts, frames, config)
        frames.has_text = np.array(list(map(bool, joined)))
        shards = runtime.create_group(list, ((joined[low:high],) for low, high in pairwise(bounds)))
    frames.unit, frames.texts = config.unit, ShardedTexts(shards, bounds)
    offsets = np.cumsum([0, *(len(shard.parent) for shard, *_ in parsed)])
    float_nodes = np.concatenate(
        [nodes + offset for (*_, nodes), offset in zip(parsed, offsets, strict=False)]
    )
    frames = normalize_notation(frames, config, notation, float_nodes)
    if not len(frames.facts):
        cause = f"--unit {config.unit} addresses nothing" if config.unit else "the records hold no facts"
        raise InputError(cause, file)
    return frames


def _parse_block(block: RecordBlock | RecordList, config: FrameConfig, file: FilePath | None) -> _Shard:
    builder, ids, locations, texts = FrameBuilder(), [], [], []
    for location, record in block.records():
        try:
            ids.append(_pop_id(record, config.id_field))
            texts.append(_validate_text(_pop_field(record, config.text_field)))
            builder.add(record)
        except InputError as error:
            raise InputError(error.cause, file, location) from None
        locations.append(location)
    frames = builder.build(ids, np.array(list(map(bool, texts)), bool))
    return _Shard(frames, locations, texts, np.array(builder.float_nodes, np.intp))


def _validate_ids(
    ids: list[str], locations: Sequence[str], config: FrameConfig, file: FilePath | None
) -> list[str]:
    """Return the ids if they are present and unique, or [] if no record has the default id field."""
    if not any(ids) and config.id_field == FrameConfig().id_field:
        return []
    if "" in ids:
        cause = f"it has no {config.id_field!r}; --id-field names the field that holds ids"
        raise InputError(cause, file, locations[ids.index("")])
    if len(set(ids)) < len(ids):
        first: dict[str, str] = {}
        for name, location in zip(ids, locations, strict=True):
            if first.setdefault(name, location) != location:
                raise InputError(f"the id {name!r} was already used at {first[name]}", file, location)
    return ids


def _pop_field(record: dict[str, Any], field: str) -> Any:
    """Remove and return a field, matching its name case-insensitively."""
    if field not in record:
        field = next((key for key in record if str(key).casefold() == field.casefold()), field)
    return record.pop(field, None)


def _pop_id(record: dict[str, Any], field: str) -> str:
    if isinstance(value := _pop_field(record, field), (dict, list)):
        raise InputError(f"its {field!r} must be a string or a number")
    return format_value(value)


def _validate_text(value: Any) -> str:
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, (dict, list)) for part in parts):
        raise InputError("its text must be a string or a list of strings")
    # Evidence offsets refer to the original text, so leading whitespace is kept.
    text = " ".join(part if isinstance(part, str) else format_value(part) for part in parts)
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"its text is longer than {MAX_TEXT_CHARACTERS:,} characters")
    return text if text.strip() else ""


def _join_texts(source: RecordSource, frames: Frames, config: FrameConfig) -> list[str]:
    """Return the text of each frame."""
    file, frame_ids = get_source_path(source), frames.ids
    if file and get_suffix(file) not in RECORD_SUFFIXES and not is_directory(file):
        lines = read_text(file).removesuffix("\n").split("\n")
        source = [{config.text_field: line.removesuffix("\r")} for line in lines]
    parsed = [_parse_block(block, config, file) for block in read_frame_blocks(source, config)]
    ids, locations, texts = (
        [*chain(*map(attrgetter(column), parsed))] for column in ("frames.ids", "locations", "texts")
    )
    other_fields = concatenate_frames([shard.frames for shard in parsed]) if locations else None
    if other_fields and not any(texts) and other_fields.facts_by_path:
        cause = f"it has no text in {config.text_field!r}; name the field with --text-field"
        raise InputError(f"{cause}. Its fields are {format_fields(other_fields)}", file)
    if not any(ids):
        if other_fields:
            _check_same_order(other_fields, frames, file)
        if len(texts) != len(frame_ids):
            cause = f"it has {len(texts):,} texts for {len(frame_ids):,} frames"
            raise InputError(f"{cause}; provide one text per line, or a table with {config.id_field!r}", file)
        return texts
    by_id = dict(zip(_validate_ids(ids, locations, config, file), texts, strict=True))
    joined = [by_id.pop(name, "") for name in frame_ids]
    for name in by_id:
        cause = f"no frame has the id {name!r}; their ids are like {frame_ids[0]!r} (see --id-field)"
        raise InputError(cause, file, locations[ids.index(name)])
    return joined


def _check_same_order(text_fields: Frames, frames: Frames, file: FilePath | None) -> None:
    """Refuse to join texts by position if a field that they share with the frames has another order."""
    for path in sorted(text_fields.facts_by_path.keys() & frames.paths):
        first, second = (
            [data.values[value] for value in data.value[data.nodes_by_path[path]] if value != NONE]
            for data in (text_fields, frames)
        )
        if first != second and sorted(first) == sorted(second):
            cause = f"its {'/'.join(path)!r} is not in the order of the frames; pass that field as --id-field"
            raise InputError(cause, file)


def format_fields(frames: Frames) -> str:
    """List the top-level fields for an error message, those with the longest values first."""
    lengths = np.array([*map(len, frames.values), 0])[frames.value]
    paths = [path for path, nodes in frames.nodes_by_path.items() if len(path) == 1 and len(nodes)]
    paths.sort(key=lambda path: -lengths[frames.nodes_by_path[path]].mean())
    return format_list([repr(path[0]) for path in paths])
