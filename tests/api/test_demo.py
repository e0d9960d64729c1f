import prrl


def test_a_second_demo_keeps_edits_and_answers(tmp_path, monkeypatch):
    monkeypatch.setattr("prrl.api.demo._SENTENCE_COUNT", 100)
    prrl.demo(tmp_path)
    prrl.review(tmp_path / "clean", lambda question: False, questions=2, train_model=False)
    for name in "patterns.txt", "content/rules.txt":
        (tmp_path / name).write_text("edited")
    assert prrl.demo(tmp_path, overwrite=True).cleaning.summary["counts"]["answers"] == 2
    backups = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.glob("**/backup-*/*")}
    assert backups == {"backup-1/patterns.txt": "edited", "content/backup-1/rules.txt": "edited"}
