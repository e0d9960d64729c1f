"""Labels raw text from a knowledge base."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import pyarrow as pa

from prrl.alignment.aliases import EntitySource
from prrl.alignment.aligner import Aligner, NullSample, ScannedBlock
from prrl.alignment.config import AlignConfig
from prrl.alignment.document_splits import stream_documents
from prrl.alignment.documents import TextSource, list_sources
from prrl.alignment.knowledge import read_knowledge_base
from prrl.corpus.schema import NULL_RELATION
from prrl.corpus.write import serialize_record
from prrl.distributed.session import open_data_runtime
from prrl.distributed.streaming import Spool
from prrl.distributed.writing import PartWriter
from prrl.io.files import FilePath, is_path
from prrl.io.output import stage_output_file
from prrl.io.sources import RecordSource
from prrl.io.tables import get_table_format, write_table
from prrl.utils.errors import InputError
from prrl.utils.progress import track


@dataclass(frozen=True)
class AlignResult:
    """The outputs and counts of `align`."""

    output: Path
    test_output: Path | None
    sentences: int
    facts: int
    relations: dict[str, int]
    """The row count of each relation over both files, in descending order."""
    test_rows: int
    unmatched: pa.Table
    """The facts that found no sentence: `head`, `relation`, `tail` and `reason`."""
    skipped_files: list[Path]
    """Files in a directory of texts that were skipped for their extension."""

    @property
    def rows(self) -> int:
        return sum(self.relations.values())

    @property
    def null_rows(self) -> int:
        return self.relations.get(NULL_RELATION, 0)


def align(
    facts: RecordSource,
    texts: TextSource,
    output: FilePath,
    *,
    aliases: EntitySource | None = None,
    unmatched: FilePath | None = None,
    config: AlignConfig | Mapping[str, Any] | FilePath | None = None,
    sharded: bool = False,
    workers: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> AlignResult:
    """Write an OpenNRE JSON Lines row for each sentence that mentions both entities of a fact.

    Args:
        facts: Triples, as a table or a file (CSV, TSV, xlsx, JSON Lines, Parquet, N-Triples).
        texts: Text files, directories, or tables with one document per record.
        output: A `.jsonl` or `.jsonl.gz` file. With `test_share`, the test rows of `corpus.jsonl` go to
            `corpus.test.jsonl`.
        aliases: Additional entity names.
        unmatched: A table file for the facts that matched no sentence.
        config: An AlignConfig, a mapping of its fields, or a YAML file.
        sharded: Whether each output corpus is a directory of shards.
        workers: The number of Ray workers. With neither this nor `address`, Ray is not used.
        address: The address of a Ray cluster.
        overwrite: Whether existing output files may be replaced.
        **settings: AlignConfig fields, which override `config`.

    Returns:
        The output paths, the row counts and the unmatched facts.

    Raises:
        InputError: If an input is malformed, no fact matches a sentence, or an output exists, is an input
            or is inside a directory of `texts`.
    """
    options = AlignConfig.load(config, **settings)
    if not (extension := re.search(r"\.jsonl?(\.gz)?$", str(output))):
        raise InputError("the output is JSON Lines; end its name with .jsonl or .jsonl.gz", output)
    corpus_paths = [str(output)]
    if options.test_share:
        corpus_paths.append(f"{str(output).removesuffix(extension[0])}.test{extension[0]}")
    if unmatched:
        get_table_format(unmatched)
        if Path(unmatched).resolve() in [Path(path).resolve() for path in corpus_paths]:
            raise InputError("this is also the path of the corpus; name another file", unmatched)
    sources, skipped_files = list_sources(texts)
    stage = partial(stage_output_file, overwrite=overwrite, inputs=(facts, texts, sources, aliases, config))

    with ExitStack() as stack:
        unmatched_file = stack.enter_context(stage(unmatched)) if unmatched else None
        staged_paths = [stack.enter_context(stage(path, sharded=sharded)) for path in corpus_paths]
        knowledge_base = read_knowledge_base(facts, aliases, options.columns)
        aligner = Aligner(knowledge_base, options)
        runtime = stack.enter_context(open_data_runtime(workers, address))
        # Blocks are stored next to the output, since the system's temporary directory may be in memory.
        splits = stream_documents(runtime, sources, options.columns, directory=staged_paths[0].parent)
        blocks = splits.map(aligner.scan_documents).materialize()

        counts, summaries = (
            aligner.create_counts(),
            Spool(blocks.map(_drop_sentences), staged_paths[0].parent),
        )
        for block in summaries:
            counts.add_block(block)
        unmatched_facts = aligner.get_unmatched_facts(counts)
        if not counts.sentence_count:
            raise InputError("there is no text", sources[0] if is_path(sources[0]) else None)
        if len(unmatched_facts) == len(knowledge_base.facts):
            head, relation, tail, reason = (column[0] for column in unmatched_facts.columns)
            raise InputError(
                f"no fact found a sentence; for example ({head}, {relation}, {tail}): {reason}. "
                "If the facts hold ids, give their names with --aliases"
            )

        sample = counts.sample_null_rows(options.na_ratio, summaries)
        writers = [PartWriter(path, sharded) for path in staged_paths]
        indices = {key: index for index, key in enumerate(sample.remainders)}
        labelled = blocks.map(partial(_label_block, aligner, sample, writers, indices))
        relations, test_rows = Counter[str](), 0
        for index, (parts, block_relations, block_test_rows) in enumerate(
            track(labelled, "Labelling", len(indices))
        ):
            for writer, part in zip(writers, parts, strict=True):
                writer.store_part(part, index)
            relations.update(block_relations)
            test_rows += block_test_rows
        if unmatched_file:
            write_table(unmatched_facts, unmatched_file)
    return AlignResult(
        output=Path(output),
        test_output=Path(corpus_paths[1]) if options.test_share else None,
        sentences=counts.sentence_count,
        facts=knowledge_base.facts.num_rows,
        relations=dict(relations.most_common()),
        test_rows=test_rows,
        unmatched=unmatched_facts,
        skipped_files=skipped_files,
    )


def _drop_sentences(block: ScannedBlock) -> list[ScannedBlock]:
    return [block._replace(sentences=[])]


def _label_block(
    aligner: Aligner,
    sample: NullSample,
    writers: list[PartWriter],
    indices: dict[tuple[int, int], int],
    block: ScannedBlock,
) -> Iterator[tuple[list[bytes | None], Counter[str], int]]:
    """Yield the block's part of each output, the row count of each relation, and that of the test rows."""
    lines: list[list[bytes]] = [[] for _ in writers]
    relations, test_rows = Counter[str](), 0
    for records, is_test in aligner.iter_records(block, sample):
        for output_lines, mask in zip(lines, (~is_test, is_test), strict=False):
            output_lines += map(serialize_record, compress(records, mask))
        relations.update(record["relation"] for record in records)
        test_rows += int(is_test.sum())
    parts = [
        writer.write_part(b"".join(part), indices[block.key])
        for writer, part in zip(writers, lines, strict=True)
    ]
    yield parts, relations, test_rows
