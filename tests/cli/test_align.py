from typer.testing import CliRunner

from prrl.cli.main import app


def test_it_writes_a_corpus_and_names_the_facts_that_found_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "facts.csv").write_text("wer,relation,tail\nAnn,born,Oslo\nCy,born,Oslo\n")
    (tmp_path / "texts.txt").write_text("Ann is from Oslo. It rains.")
    result = CliRunner().invoke(
        app, ["align", "facts.csv", "texts.txt", "-o", "out.jsonl", "--column", "head=wer"]
    )
    assert "Read 2 sentences; 1 of 2 facts found one." in result.output
    assert "the head is never mentioned 1 Cy, born, Oslo" in " ".join(result.output.split())
    assert (tmp_path / "out.jsonl").read_text().count("\n") == 1
