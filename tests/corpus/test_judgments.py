import json
import os

import pytest

from prrl.corpus.id_history import record_id_history
from prrl.corpus.judgments import UNJUDGED, compute_row_stamp, match_answers
from prrl.corpus.read import read_corpus
from prrl.corpus.sharding import ShardedCorpus
from prrl.utils.errors import InputError


def write_lines(path, records, time):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    os.utime(path, (time, time))
    return path


@pytest.fixture
def write_corpus(tmp_path):
    """Write a file without ids that has one sentence for each year, and read it."""

    def write(years, time):
        pair = {"head": "Ann", "tail": "Bex", "relation": "spouse"}
        records = [{"text": f"Ann wed Bex in {year} .", **pair} for year in years]
        return ShardedCorpus.from_corpus(read_corpus(write_lines(tmp_path / "train.jsonl", records, time)))

    return write


def test_a_stamped_answer_follows_its_sentence_or_is_refused(tmp_path, write_corpus):
    rows = write_corpus([1, 2, 3], time=10).collect().rows.to_pylist()
    lines = [
        {"id": row["id"], "correct": row is rows[2], "stamp": compute_row_stamp(row)} for row in rows[1:]
    ]
    answers = write_lines(tmp_path / "answers.jsonl", lines, time=20)
    assert match_answers(answers, write_corpus([0, 1, 2, 3], time=30))[0].tolist() == [
        UNJUDGED,
        UNJUDGED,
        0,
        1,
    ]
    assert match_answers(answers, write_corpus([3, 2], time=40))[0].tolist() == [1, 0]
    with pytest.raises(
        InputError, match="line 1: this answer was about another sentence with the id 'train:2'"
    ):
        match_answers(answers, write_corpus([1, 3], time=50))


def test_an_unstamped_answer_is_refused_only_if_its_record_moved(tmp_path, write_corpus):
    record_id_history(write_corpus([1, 2, 3], time=10))
    lines = [{"id": "train:1", "correct": True}, {"id": "train:2", "correct": False}]
    answers = write_lines(tmp_path / "answers.jsonl", lines, time=20)
    assert match_answers(answers, write_corpus([1, 2, 9, 3], time=30))[0].tolist() == [
        1,
        0,
        UNJUDGED,
        UNJUDGED,
    ]
    shifted = write_corpus([1, 9, 2, 3], time=40)
    for _ in range(2):
        with pytest.raises(InputError, match=r"answers\.jsonl, line 2: the id 'train:2' is a record number"):
            match_answers(answers, shifted)
    write_lines(answers, [{"id": "train:3", "correct": False}], time=50)
    assert match_answers(answers, shifted)[0].tolist() == [UNJUDGED, UNJUDGED, 0, UNJUDGED]


def test_a_newer_file_with_no_history_is_accepted_and_then_tracked(tmp_path, write_corpus, caplog):
    answers = write_lines(tmp_path / "answers.jsonl", [{"id": "train:1", "correct": True}], time=10)
    assert match_answers(answers, write_corpus([1], time=20))[0].tolist() == [1]
    assert "train.jsonl has no ids and is newer" in caplog.text
    with pytest.raises(InputError, match="is a record number"):
        match_answers(answers, write_corpus([0, 1], time=30))
