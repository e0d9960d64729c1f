import json

import pyarrow as pa
import pytest

import prrl
from prrl.datasets.relations import PATTERNS, generate_corpus
from tests.distributed.processes import simulate_processes


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory, settings = tmp_path_factory.mktemp("run"), {"train_model": False, "policy.episodes": 3}
    prrl.clean(
        generate_corpus(800).records, directory, patterns=PATTERNS.splitlines(), judge=False, **settings
    )
    return directory


def build_records():
    """Bags that span files, tails and sentences that span pairs, unlabelled facts and unknown relations."""
    records = generate_corpus(300, seed=1).records.drop_columns("id").to_pylist()
    records += [
        r | {"h": r["h"] | {"id": f"other {i}"}, "relation": "NA"} for i, r in enumerate(records[:60])
    ]
    records += [record | {"relation": f"unknown {i}"} for i, record in enumerate(records[:20:10])]
    return [pa.Table.from_pylist(records[start::3]) for start in range(3)]


def test_buckets_give_the_verdicts_of_the_whole_corpus(run, tmp_path, monkeypatch):
    options = {"from_run": run, "answers": {"table(2):7": False}}
    expected = prrl.clean(build_records(), tmp_path / "whole", **options)
    simulate_processes(monkeypatch, 2)
    monkeypatch.setattr("prrl.api.clean_apply._BUCKET_ROWS", 60)
    result = prrl.clean(build_records(), tmp_path / "buckets", sharded=True, **options)

    # Patterns are mined from one bucket, so their reasons may differ.
    assert result.verdicts.drop_columns("reason") == expected.verdicts.drop_columns("reason")
    assert result.summary == expected.summary and "unknown 0, unknown 1" in result.notes[-1]
    assert len(expected.new_facts) and result.new_facts["score"] == expected.new_facts["score"]
    assert result.new_facts.sort_by("sentence_id") == expected.new_facts.sort_by("sentence_id")
    shards = sorted((tmp_path / "buckets" / "cleaned.jsonl").iterdir())
    assert len(shards) == 3
    assert (
        "".join(shard.read_text() for shard in shards) == (tmp_path / "whole" / "cleaned.jsonl").read_text()
    )
    assert json.loads((tmp_path / "buckets" / "run.json").read_text())["counts"]["answers"] == 1


def test_buckets_may_lack_known_relations(run, monkeypatch):
    records = generate_corpus(40).records.to_pylist()
    monkeypatch.setattr("prrl.api.clean_apply._BUCKET_ROWS", 5)
    result = prrl.clean([records[0], *(r | {"relation": "unknown"} for r in records[1:])], from_run=run)
    assert result.verdicts["id"].to_pylist() == [record["id"] for record in records]
    assert result.verdicts["score"].to_pylist().count(0.5) == 39
