import gzip
import json
import re
import uuid
from contextlib import nullcontext
from datetime import date
from functools import partial
from pathlib import Path

import pytest
import yaml

import prrl
from prrl.api.content_learn import run_content_demo
from prrl.content.config import ContentConfig
from prrl.content.generator import generate_frames
from prrl.content.rules.parser import parse_rules, read_rules
from prrl.distributed.worker_group import LocalRuntime
from prrl.io.checkpoint import Checkpoint
from prrl.utils.errors import InputError
from tests.content.logs import assert_logs

RECORDS, GOLD = generate_frames(150, omissions=0.1)


def read_outputs(directory):
    """Read a run's files without the plots, whose internal ids are random."""
    texts = [(directory / name).read_text() for name in ("rules.txt", "run.json", "report.html")]
    return [re.sub("<img .*?>", "", text) for text in texts]


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    return prrl.learn_content(RECORDS, tmp_path_factory.mktemp("run")).output_directory


def test_the_demo_finds_its_planted_rules(tmp_path):
    table = run_content_demo(tmp_path, seed=0, workers=None).experiment.table
    f1 = [scores.f1 for scores in table.values()]
    assert list(table) == ["random", "select all", "true/false rules", "exact match only", "combined"]
    assert f1 == sorted(f1)
    assert f1[-1] > 0.99
    assert "Generated data" in (tmp_path / "report.html").read_text()


def test_without_gold_the_figures_are_called_agreement(plain_run):
    assert "Agreement with the labels from the texts" in (plain_run / "report.html").read_text()
    assert json.loads((plain_run / "run.json").read_text())["measured_against"] == "own labels"


def test_test_gold_never_reaches_the_rules():
    emptied = [{**line, "selected": ["/height_cm"]} for line in GOLD[:50]]
    first, second = (prrl.learn_content(RECORDS, gold=GOLD, test_gold=test) for test in (GOLD[:50], emptied))
    assert first.rules == second.rules
    assert first.rules.rules["birth", "date"][0].support == 4 * 100  # with the state and two names
    assert first.experiment.table["learned rules"].f1 > 0.95 > second.experiment.table["learned rules"].f1


def write_sharded(records, directory, monkeypatch, size):
    """Write a file whose shards have about `size` bytes. The first shard has only blank lines."""
    monkeypatch.setattr("prrl.io.json_records.BLOCK_BYTES", size)
    (file := directory / "frames.jsonl").write_text("\n" * (size + 1) + "\n".join(map(json.dumps, records)))
    return file


def test_results_are_independent_of_workers_and_shards(plain_run, tmp_path, monkeypatch):
    monkeypatch.setattr("prrl.distributed.session.open_runtime", lambda *_: nullcontext(LocalRuntime(7)))
    file = write_sharded(RECORDS, tmp_path, monkeypatch, 5000)
    assert read_outputs(prrl.learn_content(file, tmp_path / "run").output_directory) == read_outputs(
        plain_run
    )


@pytest.mark.parametrize("unit", [None, "/*/*"])
def test_empty_shards_change_no_label(tmp_path, monkeypatch, unit):
    sparse_records = [{"id": 1, "a": [1]}, {"id": 2, "text": "Hm."}, {"id": 3, "a": ["x"], "text": "..."}]
    whole = prrl.label_content(sparse_records + RECORDS[:40], unit=unit)
    assert (
        prrl.label_content(write_sharded(sparse_records + RECORDS[:40], tmp_path, monkeypatch, 1), unit=unit)
        == whole
    )


def test_ray_gives_the_same_run(plain_run, tmp_path, monkeypatch, local_ray):
    file = write_sharded(RECORDS, tmp_path, monkeypatch, 30_000)
    assert read_outputs(
        prrl.learn_content(file, tmp_path / "run", workers=2).output_directory
    ) == read_outputs(plain_run)
    file.write_text(file.read_text() + '\n{"id": []}')
    with pytest.raises(InputError, match=r"frames\.jsonl, line 30152: its 'id' must be"):
        prrl.learn_content(file, workers=2)


def interrupt(monkeypatch, saves):
    """Raise KeyboardInterrupt after `saves` checkpoints. Return the list of saved states."""
    save, saved = Checkpoint.save, []

    def save_then_stop(self, state):
        save(self, state)
        saved.append(state)
        if len(saved) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_then_stop)
    return saved


@pytest.mark.parametrize("saves", [1, 3])
def test_a_resumed_run_is_the_same_run(plain_run, tmp_path, monkeypatch, saves):
    saved = interrupt(monkeypatch, saves)
    with pytest.raises(KeyboardInterrupt):
        prrl.learn_content(RECORDS, tmp_path)
    with pytest.raises(InputError, match="the data changed"):
        prrl.learn_content(RECORDS[1:], tmp_path, resume=True)
    with pytest.raises(InputError, match="alpha changed"):
        prrl.learn_content(RECORDS, tmp_path, resume=True, alpha=2)
    assert read_outputs(prrl.learn_content(RECORDS, tmp_path, resume=True).output_directory) == read_outputs(
        plain_run
    )
    assert saved[saves].values != saved[0].values, "the run restarted"


def test_labelling_resumes_and_removes_its_checkpoint(tmp_path, monkeypatch):
    saved = interrupt(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        prrl.label_content(RECORDS, tmp_path / "labels.jsonl")
    resumed = prrl.label_content(RECORDS, tmp_path / "labels.jsonl", resume=True)
    assert len(saved) == 2
    assert resumed == prrl.label_content(RECORDS)
    assert [entry.name for entry in tmp_path.iterdir()] == ["labels.jsonl"]


EDGE_CASES = {
    "one frame": [{"a": "x", "text": "x"}],
    "nothing mentioned": [{"a": n, "text": "silence"} for n in range(20)],
    "texts without words": [{"a": n, "text": "..."} for n in range(20)],
    "some without text or facts": [{"a": "x", "text": "x"}, {"a": "y"}, {"text": "z"}] * 10,
    "mixed types": [
        {"a/~": v, "text": "x 1"} for v in ("x", 1, None, [], {"b": "x"}, [1, {"b": [True]}]) * 10
    ],
    "unique values": [{"a": uuid.UUID(int=n**9).hex, "b": n / 7, "text": f"{n / 7}"} for n in range(300)],
    "thousands of paths": [{**{f"k{n}-{i}": f"v{i}" for i in range(50)}, "text": "v1"} for n in range(40)],
}


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases_give_rules_that_round_trip(name, tmp_path):
    result = prrl.learn_content(EDGE_CASES[name], tmp_path)
    assert read_rules(tmp_path / "rules.txt") == result.rules
    assert len(prrl.select_content(result.rules, EDGE_CASES[name]).selections) == len(EDGE_CASES[name])


def test_units_that_are_empty_or_unlabelled():
    games = [{"events": [{}], "text": "x"}, {"venue": "x"}]
    assert prrl.label_content(games, unit="/events/*").selections[0]["selected"] == []
    with pytest.raises(InputError, match="hold no facts"):
        prrl.learn_content(games, unit="/events/*", gold=[{"id": 2, "selected": []}])


def test_the_spelling_of_a_header_does_not_matter():
    rows, gold = [{"NAME": "Ann", "Is Kin": "son"}], [{"id": 1, "selected": ["/name"]}]
    chosen = prrl.select_content(
        parse_rules('FOR name SELECT TRAVERSE(../is_kin, IN("son"))'), rows
    ).selections
    assert chosen[0]["selected"] == ["/NAME"]
    assert prrl.evaluate_content(chosen, gold).f1 == 1
    assert prrl.learn_content(rows, gold=gold).rules.rules["NAME",][0].select


@pytest.mark.parametrize(
    ("bound", "value"), [("1950-01-01", 7306), ("1950-01-01", "1 May 1940"), (5, "3 kg")]
)
def test_a_bound_that_no_value_can_meet_is_reported(bound, value, caplog):
    with assert_logs(caplog, f"never holds: b has values like '{value}'"):
        prrl.select_content(
            parse_rules(f"FOR a SELECT TRAVERSE(../b, VALUE < {bound})"), [{"a": 1, "b": value}]
        )


def test_the_manuals_examples_run(capsys):
    docs = Path(__file__).parents[2] / "docs"
    exec(re.search(r"```python\n(.*?)```", (docs / "content.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.endswith(" 1.0\n")
    ContentConfig.load(yaml.safe_load((docs / "content.md").read_text().split("```yaml")[1].split("```")[0]))
    rule_set = parse_rules("".join((docs / "content-rules.md").read_text().split("```")[1::2]))
    assert (len(rule_set.blocks), len(rule_set.weights)) == (5, 2)


def test_an_edited_rule_file_survives_overwrite(tmp_path):
    prrl.learn_content(RECORDS[:5], tmp_path)
    (tmp_path / "rules.txt").write_text("FOR a SELECT TRUE")
    prrl.learn_content(RECORDS[:5], tmp_path, overwrite=True)
    assert (tmp_path / "backup-1" / "rules.txt").read_text() == "FOR a SELECT TRUE"


def test_an_output_never_replaces_an_input(tmp_path):
    (rules := tmp_path / "rules.txt").write_text("FOR a SELECT TRUE")
    (frames := tmp_path / "run.json").write_text('{"a": "x", "text": "x"}')
    for command in (
        partial(prrl.select_content, rules, frames, rules),
        partial(prrl.select_content, rules, frames, frames),
        partial(prrl.label_content, frames, frames),
        partial(prrl.learn_content, frames, tmp_path),
    ):
        with pytest.raises(InputError, match="would replace this input"):
            command(overwrite=True)


def test_the_extension_decides_the_output_format(tmp_path):
    rules = parse_rules("FOR a SELECT TRUE")
    result = prrl.select_content(rules, [{"a": 1}], tmp_path / "out.jsonl.gz")
    assert json.loads(gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes())) == result.selections[0]
    with pytest.raises(InputError, match="written as JSON Lines"):
        prrl.select_content(rules, [{"a": 1}], tmp_path / "out.csv")


def test_frames_without_texts_need_gold(tmp_path):
    with pytest.raises(InputError, match=r"--text-field.*--gold"):
        prrl.learn_content([{"a": 1}], tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_report_escapes_user_text(tmp_path):
    markup = '"><script>x</script>'
    prrl.learn_content([{"id": markup, markup: markup, "text": markup}], tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_pruning_reads_the_frames_once(tmp_path, caplog):
    (file := tmp_path / "frames.csv").write_text("id,n\na,1\nb,2\nTotal,3\n")
    selections = prrl.select_content(parse_rules("FOR n SELECT TRUE"), file, prune=True).selections
    assert [line["frame"] for line in selections] == [{"n": "1"}, {"n": "2"}]
    assert caplog.text.count("was left out") == 1


def test_a_pruned_frame_keeps_an_integer_beyond_64_bits(tmp_path):
    output = tmp_path / "selections.jsonl"
    prrl.select_content(parse_rules("FOR n SELECT TRUE"), [{"n": 10**25}], output, prune=True)
    assert json.loads(output.read_text())["frame"] == {"n": 10**25}


def test_pruned_frames_keep_order_and_types():
    record = {
        "id": "x",
        "a/b": [{"n": 1, "m": 2}, {"n": 3.5, "day": date(2001, 2, 3)}],
        "c": [True],
        "text": "T",
    }
    rules = parse_rules('FOR "a/b"/* SELECT TRAVERSE(../n, LARGEST) FOR c SELECT TRUE')
    (line,) = prrl.select_content(rules, iter([record]), prune=True).selections
    assert line["frame"] == {"a/b": [{"n": 3.5, "day": "2001-02-03"}], "c": [True]}
    (line,) = prrl.select_content(
        parse_rules('FOR "a/b" SELECT POSITION = 1'), [record], unit="/*/*", prune=True
    ).selections
    assert line["frame"] == {"a/b": [{"n": 1, "m": 2}]}


def test_a_directory_has_a_frame_for_each_table_and_its_text(tmp_path):
    files = {
        "tables/2020/a.csv": "Team,Goals\nTarn,31\nOslo,47\nTotal,78\n",
        "tables/2020/a.txt": "Oslo scored 47.",
        "tables/b.json": '{"winner": "Rome"}',
        "texts/b.txt": "Rome won.",
        "run/rules.txt": "FOR rows/Team SELECT TRAVERSE(../Goals, LARGEST)",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    tables = tmp_path / "tables"

    def get_selected(result):
        return {line["id"]: line["selected"] for line in result.selections}

    labels = prrl.label_content(tables, tmp_path / "labels.jsonl")
    assert get_selected(labels) == {"2020/a": ["/rows/1/Team", "/rows/1/Goals"]}
    assert get_selected(prrl.label_content(tables, texts=tmp_path / "texts")) == {"b": ["/winner"]}
    assert get_selected(prrl.select_content(tmp_path / "run", tables)) == {
        "2020/a": ["/rows/1/Team"],
        "b": [],
    }
    assert prrl.evaluate_content(tmp_path / "run", labels.selections, frames=tables).recall == 0.5
    with pytest.raises(InputError, match="pass its directory"):
        prrl.select_content(tmp_path / "run", tables / "2020/a.csv")
    (tables / "b.jsonl").write_text("{}")
    with pytest.raises(InputError, match="each file is one frame"):
        prrl.label_content(tables)


def test_texts_are_not_joined_to_the_wrong_frames():
    frames = [{"key": "a", "town": "Tarn"}, {"key": "b", "town": "Oslo"}]
    texts = [{"key": "b", "story": "In Oslo."}, {"key": "a", "story": "In Tarn."}]
    with pytest.raises(InputError, match="Its fields are 'story', 'key'"):
        prrl.label_content(frames, texts=texts)
    with pytest.raises(InputError, match="'key' is not in the order of the frames"):
        prrl.label_content(frames, texts=texts, text_field="story")
    assert prrl.label_content(frames, texts=texts[::-1], text_field="story").selections[0]["selected"] == [
        "/town"
    ]
