"""S3 against a local moto server, and Google Cloud Storage against a mocked filesystem."""

import itertools
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs
from typer.testing import CliRunner

import prrl
from prrl.cli.main import app
from prrl.corpus.read import read_sharded_corpus
from prrl.distributed.worker_group import LocalRuntime
from prrl.io.files import read_text
from prrl.io.manifest import MANIFEST_NAME
from prrl.io.output import CHECKPOINT_NAME, stage_output_directory, stage_output_file
from prrl.io.uris import RemotePath, fetch_file, list_files, resolve_location
from prrl.utils.errors import InputError
from tests.distributed import jobs

_numbers = itertools.count()


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        # Without keys and a region, the AWS client would ask the cloud-metadata address for them.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
            patch.setenv(name, "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    server.stop()


@pytest.fixture
def bucket(store, tmp_path, monkeypatch):
    store.create_dir(name := f"bucket{next(_numbers)}")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    yield f"s3://{name}"
    assert not list((tmp_path / "here").iterdir())  # as there would be, had a URI been taken for a path


def list_names(uri):
    return {entry.name for entry in resolve_location(uri).iterdir()}


def write_object(uri, text, **options):
    with stage_output_file(uri, **options) as file:
        file.write_text(text)


def interrupt():
    raise KeyboardInterrupt


def test_an_object_is_replaced_only_whole_and_when_asked(bucket):
    write_object(f"{bucket}/a b.txt", "old")
    with pytest.raises(InputError, match=f"^{bucket}/a b.txt: this file exists"):
        write_object(f"{bucket}/a b.txt", "new")
    with pytest.raises(KeyboardInterrupt), stage_output_file(f"{bucket}/a b.txt", overwrite=True) as file:
        file.write_text("half")
        interrupt()
    assert read_text(f"{bucket}/a b.txt") == "old"
    write_object(f"{bucket}/a b.txt", "newer", overwrite=True)
    assert read_text(f"{bucket}/a b.txt") == "newer"


def test_splits_are_read_from_a_bucket_and_shards_written_to_it(bucket, monkeypatch):
    monkeypatch.setattr("prrl.io.splits.BLOCK_BYTES", 5000)
    monkeypatch.setattr(RemotePath, "download", None)
    records = jobs.SENTENCES.to_pylist()
    with stage_output_file(f"{bucket}/a.jsonl", sharded=True) as directory:
        directory.mkdir()
        (directory / "part-00000.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records[:100]))
        (directory / "part-00001.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records[100:110]))
    with stage_output_file(f"{bucket}/b.parquet") as file:
        pq.write_table(jobs.SENTENCES[110:], file, row_group_size=50)
    corpus = read_sharded_corpus(LocalRuntime(), [f"{bucket}/a.jsonl", f"{bucket}/b.parquet"])
    assert len(corpus.partitions) > 4 and "_SUCCESS" in list_names(f"{bucket}/a.jsonl")
    assert corpus.rows.gather_column("id").to_pylist() == [record["id"] for record in records]


def publish(uri, files):
    with stage_output_directory(uri, command="clean", overwrite=True) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def read_objects(uri):
    names = list_files(resolve_location(uri))
    return {name: read_text(f"{uri}/{name}") for name in names if name != MANIFEST_NAME}


def test_overwrite_keeps_other_objects_and_a_failed_upload_changes_nothing(bucket, monkeypatch):
    run, old = f"{bucket}/run", {"a": "old", "model/old": "old", "z": "old"}
    publish(run, old)
    write_object(f"{run}/answers.jsonl", "answers")
    upload = RemotePath.upload
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            RemotePath, "upload", lambda path, file: interrupt() if path.name == "z" else upload(path, file)
        )
        publish(run, {"a": "new", "model/new": "new", "z": "new"})
    assert read_objects(run) == old | {"answers.jsonl": "answers"}
    write_object(f"{run}/a", "edit", overwrite=True)
    publish(f"{run}/", {"a": "new", "model/new": "new"})
    assert read_objects(run) == {
        "a": "new",
        "model/new": "new",
        "answers.jsonl": "answers",
        "backup-1/a": "edit",
    }


def test_a_gs_uri_goes_to_the_gcs_filesystem(tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    store = fs.SubTreeFileSystem(str(tmp_path / "store"), fs.LocalFileSystem())
    monkeypatch.setattr(fs, "GcsFileSystem", lambda **options: store)
    monkeypatch.chdir(tmp_path)
    publish(Path("gs://bucket/run"), {"model/weights": "new"})
    assert (tmp_path / "store/bucket/run/model/weights").read_text() == "new"
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_an_unknown_scheme_is_refused_and_a_file_uri_is_local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"^nfs://bucket/run: unknown URI scheme 'nfs'"):
        publish(Path("nfs://bucket/run"), {})
    write_object(Path(f"file://{tmp_path}/a.txt"), "text")
    assert list_files(tmp_path) == ["a.txt"]


def test_what_is_missing_is_named_before_any_work(bucket):
    with pytest.raises(InputError, match=f"^{bucket}/gone.csv: there is no such file"):
        prrl.clean(Path(f"{bucket}/gone.csv"))
    for stage in (
        stage_output_directory("s3://absent/run", command="clean"),
        stage_output_file("s3://absent/rules.txt"),
    ):
        with pytest.raises(InputError, match=r"^s3://absent"):
            stage.__enter__()


def test_a_run_in_s3_resumes_and_feeds_the_other_commands(bucket):
    corpus, run = f"{bucket}/corpus.parquet", f"{bucket}/run"
    with stage_output_file(corpus) as file:
        pq.write_table(jobs.SENTENCES, file)
    expected = prrl.clean(jobs.SENTENCES, **jobs.CLEAN_SETTINGS).verdicts
    with jobs.inject_faults({("policy", 2): interrupt}), pytest.raises(KeyboardInterrupt):
        prrl.clean(corpus, run, **jobs.CLEAN_SETTINGS)
    assert list_names(run) == {CHECKPOINT_NAME}
    with jobs.inject_faults() as stages:
        prrl.clean(corpus, run, resume=True, keep_format=True, **jobs.CLEAN_SETTINGS)
    assert stages.count("policy") == jobs.EPISODES - 2 and CHECKPOINT_NAME not in list_names(run)
    assert pq.read_table(fetch_file(f"{run}/verdicts.parquet"))["score"] == expected["score"]

    for command in (
        f"clean {corpus} --from {run} -o {bucket}/again",
        f"train {run} -o {bucket}/model --word-vectors none --epochs 1",
        f"predict {bucket}/model {corpus} -o {bucket}/facts.csv",
    ):
        CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert list_names(bucket) == {"corpus.parquet", "run", "again", "model", "facts.csv"}
    for _ in range(2):
        prrl.review(run, lambda question: True, questions=1)
    assert len(read_text(f"{run}/answers.jsonl").splitlines()) == 2


def test_labelling_in_s3_leaves_only_its_output(bucket):
    write_object(f"{bucket}/frames.json", json.dumps(jobs.FRAMES))
    result = prrl.label_content(f"{bucket}/frames.json", f"{bucket}/labels.jsonl")
    assert list_names(bucket) == {"frames.json", "labels.jsonl"}
    assert list(map(json.loads, read_text(f"{bucket}/labels.jsonl").splitlines())) == result.selections


def test_align_reads_a_prefix_and_names_its_output_in_full(bucket):
    write_object(f"{bucket}/facts.csv", "Ann,born,Oslo\n")
    write_object(f"{bucket}/texts/a.txt", "Ann left Oslo.")
    for texts in "texts", "texts/a.txt":
        command = f"align {bucket}/facts.csv {bucket}/{texts} -o {bucket}/out.jsonl --overwrite"
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert f"Wrote 1 rows to {bucket}/out.jsonl" in result.output
