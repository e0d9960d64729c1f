import pytest

from prrl.corpus.id_history import find_moved_rows, record_id_history
from prrl.corpus.read import read_corpus
from prrl.corpus.sharding import ShardedCorpus


@pytest.mark.parametrize("cache", ["answers.csv/cache", "~no-such-user/cache"])
def test_an_unwritable_cache_is_ignored(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRRL_CACHE_DIR", cache)
    (tmp_path / "answers.csv").write_text("id,correct\ncorpus:1,yes\n")
    (tmp_path / "corpus.csv").write_text("text,head,tail,relation\nAnn met Bo,Ann,Bo,met\n")
    corpus = ShardedCorpus.from_corpus(read_corpus("corpus.csv"))
    record_id_history(corpus)
    assert not len(find_moved_rows(corpus, "answers.csv"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["answers.csv", "corpus.csv"]
