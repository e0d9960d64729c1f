import numpy as np
import pandas as pd
import pytest

from prrl.corpus.originals import get_original_names, write_originals
from prrl.corpus.read import read_corpus
from prrl.utils.errors import InputError


def test_kept_records_are_written_in_the_input_format(any_format, tmp_path):
    kept = read_corpus(any_format).take(np.array([0, 2]))
    (path,) = write_originals(kept.sources, kept.origins, tmp_path / "kept")
    again = read_corpus(path)
    assert (path.name, again.sources[0].container) == (any_format.name, kept.sources[0].container)
    assert again.fields.to_pylist() == kept.fields.to_pylist()


def test_records_are_unchanged_and_stay_in_their_file(write, tmp_path):
    line = '{"relation":"r",  "text": "Ann met B\\u006f", "head": "Ann", "tail": "Bo", "n": 1.50}\n'
    header, first, second = "text;head;tail;relation\r\n", "a b;a;b;r\r\n", '"a\r\nb";"a";b;r\r\n'
    corpus = read_corpus([write(line * 2), write(header + first + second + first, "b.csv")])
    paths = write_originals(corpus.sources, corpus.origins.take([1, 3]), tmp_path / "kept")
    assert [path.read_bytes().decode() for path in paths] == [line, header + second]


def test_unsupported_sources_are_rejected_in_advance(write, sample):
    several = write([{"text": "a b", "triple_list": [["a", "r", "b"], ["b", "r", "a"]]}])
    twice = [sample("table.csv"), write(sample("table.csv").read_bytes(), "other/table.csv")]
    frame = pd.read_csv(sample("table.csv"), keep_default_na=False)
    pubtator = write("1|t|a b\n1\t0\t1\ta\tX\tA\n1\t2\t3\tb\tX\tB\n", "a.txt")
    cases = (several, "several pairs"), (twice, "two inputs"), (frame, "a table"), (pubtator, "cannot write")
    for data, message in cases:
        with pytest.raises(InputError, match=message):
            get_original_names(read_corpus(data).sources)


def test_a_file_that_changed_is_refused(sample, tmp_path):
    corpus = read_corpus(path := sample("table.csv"))
    path.write_text("something else")
    with pytest.raises(InputError, match="changed"):
        write_originals(corpus.sources, corpus.origins, tmp_path / "kept")
