import html
import json
import re
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import prrl
from prrl.cli.main import app
from prrl.corpus.judgments import read_judgments
from prrl.datasets.relations import generate_corpus


@pytest.fixture
def records(tmp_path):
    records = generate_corpus(100).records.to_pandas()
    records["text"] += " <img src=x> & 😀"
    prrl.clean(records, tmp_path / "run", judge=False, train_model=False)
    return records.set_index("id")


def build_annotation(choice, **flags):
    result = {
        "from_name": "correct",
        "to_name": "sentence",
        "type": "choices",
        "value": {"choices": [choice]},
    }
    return {"result": [result], "was_cancelled": False, "ground_truth": False} | flags


def test_tasks_mark_the_entities_and_match_the_config(records, tmp_path):
    arguments = ["review", str(tmp_path / "run"), "--export", str(tmp_path / "tasks.json"), "-n", "25"]
    assert "25 tasks" in CliRunner().invoke(app, arguments).stdout
    tasks = [task["data"] for task in json.loads((tmp_path / "tasks.json").read_text())]
    assert len({task["row_id"] for task in tasks}) == 25
    for task in tasks:
        record = records.loc[task["row_id"]]
        assert html.unescape(re.sub("<.*?>", "", task["html"])) == record["text"]
        assert f'<mark class="head">{record["h"]["name"]}</mark>' in task["html"]
    config = ElementTree.parse(tmp_path / "tasks.xml")
    assert {config.find(tag).get("value").removeprefix("$") for tag in ("HyperText", "Text")} <= tasks[
        0
    ].keys()
    assert config.find("Choices").get("name") == "correct"
    assert [choice.get("value") for choice in config.iter("Choice")] == ["Yes", "No"]
    with pytest.raises(prrl.InputError, match="exists"):
        prrl.export_questions(tmp_path / "run", tmp_path / "tasks.json")
    with pytest.raises(prrl.InputError, match="would replace"):
        prrl.export_questions(tmp_path / "run", tmp_path / "run/run.json", overwrite=True)


def test_an_export_is_read_as_answers_and_is_not_modified(records, tmp_path):
    run, export = tmp_path / "run", tmp_path / "export.json"
    yes, no = build_annotation("Yes"), build_annotation("No")
    cases = [
        ([no], False),
        ([yes, yes, no], True),
        ([yes, yes, build_annotation("No", ground_truth=True)], False),
        ([yes, no], None),
        ([build_annotation("Yes", was_cancelled=True)], None),
        ([], None),
    ]
    prrl.export_questions(run, tmp_path / "tasks.json", questions=len(cases))
    tasks, expected = json.loads((tmp_path / "tasks.json").read_text()), {}
    for task, (annotations, correct) in zip(tasks, cases, strict=True):
        task |= {"id": 1, "annotations": annotations}
        expected |= {} if correct is None else {task["data"]["row_id"]: correct}
    export.write_text(content := json.dumps(tasks))
    assert prrl.audit(run, judged=export).judged == 3

    prrl.review(run, lambda _: True, questions=0, answers_file=export)
    assert read_judgments(run / "answers.jsonl") == expected
    result = prrl.review(run, lambda _: True, questions=1, answers_file=export)
    keep = result.verdicts.to_pandas().set_index("id")["keep"]
    assert keep[list(expected)].to_dict() == expected
    assert len((run / "answers.jsonl").read_text().splitlines()) == 4 and export.read_text() == content


@pytest.mark.parametrize(("content", "location"), [('[{"row_id": "a"}]', "item 1"), ("[\n{", "line 2")])
def test_another_json_array_is_refused(tmp_path, content, location):
    (path := tmp_path / "export.json").write_text(content)
    with pytest.raises(prrl.InputError, match=location):
        read_judgments(path)
