import json
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from prrl.io import output
from prrl.io.manifest import MANIFEST_NAME
from prrl.io.output import finish_publication, stage_output_directory, stage_output_file
from prrl.io.uris import list_files
from prrl.utils.errors import InputError, PrrlError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
OLD = {"model/weights": "old weights", "kept/a": "old a", "rules.txt": "old rules"}
NEW = {"model/weights": "new weights", "report.html": "new report", "rules.txt": "new rules"}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    names = [name for name in list_files(directory) if name != MANIFEST_NAME]
    return {name: (directory / name).read_text(errors="replace") for name in names}


def publish(directory, files, command="clean", **options):
    with stage_output_directory(directory, command=command, overwrite=True, **options) as staging:
        write_files(staging, files)


def test_failed_work_leaves_the_old_file(tmp_path):
    write_files(tmp_path, {"out.txt": "old"})
    with pytest.raises(KeyboardInterrupt), stage_output_file(tmp_path / "out.txt", overwrite=True) as file:
        file.write_text("half")
        raise KeyboardInterrupt
    assert read_files(tmp_path) == {"out.txt": "old"}


def test_nothing_is_replaced_without_overwrite(tmp_path):
    write_files(tmp_path, {"notes.txt": ""})
    for stage in (
        stage_output_file(tmp_path / "notes.txt"),
        stage_output_directory(tmp_path, command="clean", resume=True),
    ):
        with pytest.raises(InputError, match="--overwrite"), stage:
            pytest.fail("the work started")


def test_overwrite_replaces_the_previous_run_and_keeps_other_files(tmp_path):
    others = {"answers.jsonl": "answers", "model/notes.txt": "notes"}
    publish(tmp_path, OLD)
    publish(tmp_path, {"best.yaml": "best"}, "tune")
    write_files(tmp_path, others)
    publish(tmp_path, NEW, writes=["model", "rules.txt"])
    assert read_files(tmp_path) == NEW | others | {"best.yaml": "best"}
    assert not (tmp_path / "kept").exists()


@pytest.mark.parametrize("name", ["model/mine.bin", "rules.txt", "checkpoint.safetensors"])
def test_a_file_that_prrl_did_not_write_is_refused_before_the_work(tmp_path, name):
    write_files(tmp_path, {name: "mine"})
    stage = stage_output_directory(tmp_path, command="clean", writes=["model", "rules.txt"], overwrite=True)
    with pytest.raises(InputError, match=f"{name.partition('/')[0]}: .* move it away"), stage:
        pytest.fail("the work started")
    assert read_files(tmp_path) == {name: "mine"}


def test_another_commands_files_are_not_replaced(tmp_path):
    publish(tmp_path, OLD)
    with pytest.raises(InputError, match=r"rules\.txt: no earlier run of `prrl compare`"):
        publish(tmp_path, {"rules.txt": "new"}, "compare")
    assert read_files(tmp_path) == OLD


def test_a_model_that_train_wrote_into_a_run_belongs_to_train(tmp_path):
    model = {"model.json": "a", "weights.safetensors": "b", "provenance.json": "c"}
    publish(tmp_path, {f"model/{name}": '{"format": "prrl model"}' for name in model})
    publish(tmp_path / "model", model, "train")
    with pytest.raises(InputError, match="model: no earlier run of `prrl clean`"):
        publish(tmp_path, {}, writes=["model"])
    publish(tmp_path, {"report.html": ""})
    assert read_files(tmp_path / "model").items() >= model.items()


def test_a_users_model_with_the_same_file_names_is_refused(tmp_path):
    write_files(tmp_path, {"model.json": "{}", "weights.safetensors": ""})
    with pytest.raises(InputError, match="no earlier run of `prrl train`"):
        publish(tmp_path, {}, "train", writes=["model.json"])


def test_every_edit_moves_to_a_backup(tmp_path, caplog):
    publish(tmp_path, OLD)
    for edits in {"rules.txt": "first edit", "kept/a": "edit"}, {"rules.txt": "second edit"}:
        write_files(tmp_path, edits)
        publish(tmp_path, NEW)
    backups = {
        "backup-1/rules.txt": "first edit",
        "backup-1/kept/a": "edit",
        "backup-2/rules.txt": "second edit",
    }
    assert read_files(tmp_path) == NEW | backups
    assert "backup-2: rules.txt" in caplog.text


@pytest.mark.parametrize(
    ("name", "command"), [("best-run", "clean"), ("content-run", "content learn"), ("pcnn-model", "train")]
)
def test_an_output_without_a_manifest_moves_to_a_backup(tmp_path, name, command):
    directory = shutil.copytree(FIXTURES / name, tmp_path / name)
    before = read_files(directory)
    publish(directory, {"run.json": "new"}, command)
    expected = {key if key == "answers.jsonl" else f"backup-1/{key}": text for key, text in before.items()}
    assert read_files(directory) == expected | {"run.json": "new"}


def test_a_model_in_an_old_run_that_trained_none_is_refused(tmp_path):
    run = shutil.copytree(FIXTURES / "paper-run", tmp_path / "run")
    shutil.copytree(FIXTURES / "pcnn-model", run / "model")
    with pytest.raises(InputError, match="model: no earlier run"):
        publish(run, {}, writes=["model"])


def test_an_output_that_overlaps_an_input_is_refused(tmp_path):
    publish(tmp_path / "run", OLD)
    write_files(tmp_path, {"texts/a.txt": "", "run/data.csv": ""})
    (tmp_path / "link").symlink_to(tmp_path / "texts")
    for stage, target, source in [
        (stage_output_file, "texts/a.txt", "link/a.txt"),
        (stage_output_file, "link/new/corpus.jsonl", "texts"),
        (stage_output_file, "texts/new.txt", "texts/*.txt"),
        (stage_output_directory, "texts", "texts"),
        (stage_output_directory, "run", "run/kept/a"),
    ]:
        options = {"command": "clean"} if stage is stage_output_directory else {}
        context = stage(tmp_path / target, overwrite=True, inputs=[None, [tmp_path / source]], **options)
        with pytest.raises(InputError, match=re.escape(f"{source}: the output")), context:
            pytest.fail("the work started")
    publish(tmp_path / "run", NEW, inputs=[tmp_path / "run" / "data.csv"])
    assert (tmp_path / "run" / "data.csv").exists()


@pytest.mark.parametrize("stage", [stage_output_file, partial(stage_output_directory, command="clean")])
def test_a_second_writer_is_refused_and_the_first_finishes(tmp_path, stage):
    with stage(tmp_path / "out") as staged:
        file = staged / "file" if staged.is_dir() else staged
        file.write_text("first")
        for _ in range(2):
            with pytest.raises(InputError, match="another prrl command"), stage(tmp_path / "out"):
                pytest.fail("the work started")
    assert "first" in read_files(tmp_path).values()


def test_a_killed_process_leaves_no_lock(tmp_path):
    script = "import os, sys, prrl.io.output as o\n"
    script += "with o.stage_output_directory(sys.argv[1], command='clean'): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    with stage_output_directory(tmp_path, command="clean") as staging:
        write_files(staging, {"file": ""})
    assert {path.name for path in tmp_path.iterdir()} == {"file", MANIFEST_NAME}


@pytest.mark.parametrize("move_count", range(10))
def test_a_crash_while_publishing_gives_the_old_run_or_the_new(tmp_path, monkeypatch, move_count):
    publish(tmp_path, OLD)
    write_files(tmp_path, {"rules.txt": "edit"})
    moves, move_file = iter(range(move_count)), output.move_file

    def move_until_crash(source, target):
        if next(moves, None) is None:
            raise KeyboardInterrupt
        move_file(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(output, "move_file", move_until_crash)
        publish(tmp_path, NEW)
    journalled = move_count >= len(NEW) + 2
    expected = NEW | {"backup-1/rules.txt": "edit"} if journalled else OLD | {"rules.txt": "edit"}
    finish_publication(tmp_path)
    assert read_files(tmp_path) == expected


def test_a_manifest_cannot_name_a_file_outside_its_directory(tmp_path):
    publish(tmp_path / "run", OLD)
    manifest = json.loads((tmp_path / "run" / MANIFEST_NAME).read_text())
    manifest["commands"]["clean"]["../notes.txt"] = None
    (tmp_path / "run" / MANIFEST_NAME).write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="outside the directory"):
        publish(tmp_path / "run", NEW)


def test_an_unwritable_destination_fails_before_the_work(tmp_path):
    (tmp_path / "file").write_text("")
    with (
        pytest.raises(PrrlError, match="could not write"),
        stage_output_directory(tmp_path / "file" / "run", command="clean"),
    ):
        pytest.fail("the work started")


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    paths = tmp_path / "facts.csv", tmp_path / "run" / "cleaned.jsonl"
    for text in "old", "new":
        with stage_output_file(paths[0], overwrite=True) as file:
            file.write_text(text)
        with stage_output_directory(tmp_path / "run", command="clean", overwrite=True) as staging:
            (staging / "cleaned.jsonl").write_text(text)
        for path in paths if text == "old" else ():
            path.chmod(0o600)
    assert {(path.read_text(), path.stat().st_mode & 0o777) for path in paths} == {("new", 0o600)}


def test_an_output_inside_a_directory_that_an_input_glob_matches_is_refused(tmp_path):
    stage = stage_output_file(tmp_path / "texts-1" / "corpus.jsonl", inputs=[tmp_path / "texts-*"])
    with pytest.raises(InputError, match="is inside it"), stage:
        pass


def test_shards_replace_only_an_earlier_outputs_shards(tmp_path):
    def write_shards(count):
        with stage_output_file(tmp_path / "a.csv", overwrite=True, sharded=True) as directory:
            directory.mkdir()
            for index in range(count):
                (directory / f"part-0000{index}.csv").touch()

    write_shards(3)
    write_shards(1)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["_SUCCESS", "a.csv", "part-00000.csv"]
    (tmp_path / "a.csv" / "notes.csv").touch()
    with pytest.raises(InputError, match="holds only an earlier output's shards"):
        write_shards(1)
