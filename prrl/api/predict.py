"""Finds facts with a relation extractor."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prrl.alignment.aliases import EntitySource, is_name_list
from prrl.alignment.candidates import TYPE_FIELDS, CandidateFinder, is_raw_text
from prrl.alignment.discovery import EntityDiscovery
from prrl.alignment.document_splits import stream_documents
from prrl.alignment.documents import TextSource, list_sources
from prrl.alignment.entity_types import RelationTypes
from prrl.alignment.knowledge import read_names
from prrl.api.extractor import InferenceRunner, Model, list_run_files
from prrl.corpus.config import ReadConfig
from prrl.corpus.read import CorpusSource, read_sharded_corpus
from prrl.corpus.schema import describe_first_problem, digest_rows
from prrl.corpus.sharding import ShardedTable
from prrl.distributed.session import open_data_runtime, run_job
from prrl.distributed.streaming import Spool
from prrl.distributed.worker_group import LocalWorkerGroup, Runtime
from prrl.evaluation.extraction import THRESHOLD
from prrl.extractor.facts import FactFilter, Ranking, keep_best_direction, rank_facts
from prrl.extractor.model import Classifier, get_weights
from prrl.extractor.scoring import ModelReplicas
from prrl.io.checkpoint import open_file_checkpoint
from prrl.io.files import FilePath, map_temporary_file
from prrl.io.output import stage_output_file
from prrl.io.records import read_table
from prrl.io.tables import get_table_format
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError
from prrl.utils.pretrained import DEFAULT_NER_MODEL

_TRIPLE_FORMATS = ".nt", ".nt.gz"
_BUCKET_ROWS = 16_000  # scored in one batch, as a rule
_SPLIT_BYTES = {False: 1 << 20, True: 1 << 16}  # by whether a named-entity model reads the text


@dataclass(frozen=True)
class _StoredRanking:
    """The tables of a Ranking as Parquet, which outlives the workers."""

    parquet: pa.Buffer

    @classmethod
    def from_ranking(cls, ranking: Ranking) -> _StoredRanking:
        return cls(map_temporary_file("facts.parquet", ranking.write))

    def __len__(self) -> int:
        return pq.read_metadata(pa.BufferReader(self.parquet)).num_rows

    def iter_tables(self) -> Iterator[pa.Table]:
        file = pq.ParquetFile(pa.BufferReader(self.parquet))
        return map(file.read_row_group, range(file.num_row_groups))


@dataclass(frozen=True)
class PredictResult:
    """The result of `predict`.

    Attributes:
        ranking: The facts, in a compact form that `facts` expands.
        pairs: The number of entity pairs that were scored.
        unusable_rows: The number of rows that were left out as unusable.
        first_problem: The id of the first unusable row, and the cause.
        skipped_files: The files in a directory of raw texts that were skipped for their extension.
        relation_types: The entity types of each relation's heads and of its tails. It is None if no
            named-entity model was used, and empty if the extractor stores no sample of names.
    """

    ranking: Ranking | _StoredRanking = field(repr=False)
    pairs: int
    unusable_rows: int
    first_problem: str | None
    skipped_files: list[Path]
    relation_types: dict[str, tuple[frozenset[str], ...]] | None = field(default=None, repr=False)

    @cached_property
    def facts(self) -> pa.Table:
        """By descending score: head, tail (ids), relation, score, sentence, sentence_id and both names."""
        return pa.concat_tables(self.ranking.iter_tables())


def predict(
    model: Model,
    data: CorpusSource | TextSource,
    output: FilePath | None = None,
    *,
    entities: EntitySource | None = None,
    ner: bool | str | None = None,
    min_score: float = THRESHOLD,
    config: ReadConfig | Mapping[str, Any] | FilePath | None = None,
    device: str | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    sharded: bool = False,
    overwrite: bool = False,
) -> PredictResult:
    """Rank facts about the entity pairs of a corpus or of raw texts. No label is read.

    Args:
        model: An Extractor, or a directory that `train` or `clean` wrote.
        data: A corpus, or raw texts. With `entities` or `ner`, it is always read as raw texts.
        output: A .csv, .tsv, .jsonl, .parquet or .nt file. With None, nothing is written.
        entities: The names to find in raw texts. Each pair is scored in both orders, and only the more
            probable order is kept unless `min_score` is 0.
        ner: Whether a named-entity model finds the entities that are not in `entities`, or the name or
            directory of that model. By default, it does if `data` is raw text and `entities` is None.
        min_score: The threshold below which facts are left out. 0 returns every pair and relation.
        config: A ReadConfig, a mapping or a YAML file.
        device: auto, cpu or cuda.
        workers: The number of Ray workers. With neither this nor `address`, Ray is not used.
        address: The address of a Ray cluster.
        resume: Whether to continue from the checkpoint of `output`, if there is one.
        sharded: Whether `output` is a directory of shards, in the order of the ranking.
        overwrite: Whether `output` may be replaced.

    Returns:
        The ranked facts, and row counts.

    Raises:
        InputError: If the model or an input is invalid, or `output` cannot be replaced safely.
    """
    if output and get_table_format(output, _TRIPLE_FORMATS) == ".nt" and sharded:
        raise InputError("N-Triples cannot be sharded; choose another extension, or omit --sharded", output)
    with ExitStack() as stack:
        inputs = data, None if is_name_list(entities) else entities, config, list_run_files(model)
        stage = partial(stage_output_file, overwrite=overwrite, inputs=inputs, sharded=sharded)
        file = stack.enter_context(stage(output)) if output else None
        runner = InferenceRunner(device, workers, address)
        classifier, device = runner.load_classifier(model), device or "auto"
        options, skipped_files = ReadConfig.load(config), list[Path]()
        identity = {"the model": compute_digest(*get_weights(classifier).values()), "--min-score": min_score}
        checkpoint = stack.enter_context(open_file_checkpoint(output, identity, resume=resume))
        if isinstance(data, Iterator):  # `is_raw_text` would consume its start
            data = read_table(data)
        ner_name = _get_ner_name(data, entities, ner, options)
        candidates, relation_types, filters = None, None, list[FactFilter]()
        if ner_name or entities is not None:
            sources, skipped_files = list_sources(cast(TextSource, data))
            names = [] if entities is None else read_names(entities, options.columns)
            spec = classifier.spec
            load = ner_name and partial(
                EntityDiscovery.load, ner_name, device, spec.relations, spec.argument_names
            )
            data_runtime = stack.enter_context(open_data_runtime(workers, address, device))
            splits = stream_documents(data_runtime, sources, options.columns, size=_SPLIT_BYTES[bool(load)])
            # The driver's disk holds the candidates, so that a lost worker does not repeat the search.
            found = splits.map(CandidateFinder(names, load or None).find_rows, use_gpu=bool(load))
            if not (candidates := Spool(found, file.parent if file else None)):
                cause = "entities of the types that the model's relations take" if load else "of the entities"
                raise InputError(f"no sentence mentions two {cause}")
            if data_runtime:
                data_runtime.wait_for_release()
                workers = data_runtime.world_size
            if relation_types := next(iter(candidates))[1]:
                filters.append(partial(_keep_fitting_relations, relation_types, spec.relations))
            filters.append(keep_best_direction)

        def run(runtime: Runtime) -> PredictResult:
            if candidates:
                rows = ShardedTable(runtime.create_group(pa.table, ((table,) for table, _ in candidates)))
            else:
                rows = read_sharded_corpus(runtime, data, options, labelled=False).rows
            buckets = rows.shuffle_pairs(_BUCKET_ROWS)
            checkpoint.verify_inputs({"the data": compute_digest(buckets.run_all(digest_rows))})
            buckets = buckets.derive_group(_keep_usable_rows)
            replicas: ModelReplicas = LocalWorkerGroup([classifier])
            if not runner.is_local:
                weights = classifier.spec, get_weights(classifier), device
                replicas = runtime.create_group(Classifier.from_weights, [weights] * runtime.world_size)
            facts, pair_count = rank_facts(
                replicas, buckets, min_score, filters * (min_score > 0), checkpoint
            )
            ranking = Ranking(facts, rows, classifier.spec.relations)
            if file:
                _write_facts(ranking, file, sharded)
            return PredictResult(
                ranking if runner.is_local else _StoredRanking.from_ranking(ranking),
                pair_count,
                len(rows) - sum(buckets.run_all(len)),
                next(filter(None, rows.partitions.run_all(describe_first_problem)), None),
                skipped_files,
                relation_types.types if relation_types else None,
            )

        return run_job(run, checkpoint, workers, address, "cpu" if runner.is_local else device)


def _get_ner_name(
    data: Any, entities: EntitySource | None, ner: bool | str | None, config: ReadConfig
) -> str | None:
    if ner is None:
        ner = entities is None and is_raw_text(data, config.columns)
    return DEFAULT_NER_MODEL if ner is True else str(ner) if ner else None


def _keep_usable_rows(rows: pa.Table) -> pa.Table:
    return rows.filter(rows["problem"].is_null())


def _keep_fitting_relations(
    relation_types: RelationTypes, relations: list[str], facts: np.ndarray, rows: pa.Table
) -> np.ndarray:
    """Keep the facts whose relation takes the types that the entities have in the supporting sentence."""
    type_pairs = np.column_stack(rows.select(TYPE_FIELDS).take(facts["row"]).columns)
    return facts[relation_types.check_pairs(type_pairs, [relations[i] for i in facts["relation"].tolist()])]


def _write_facts(ranking: Ranking, file: Path, sharded: bool) -> None:
    if get_table_format(file, _TRIPLE_FORMATS) == ".nt":
        from prrl.alignment.triples import write_triples  # rdflib is slow to import

        write_triples(ranking.iter_tables(), file)
    else:
        ranking.write(file, sharded=sharded)
