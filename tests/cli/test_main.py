import io
import sys
from contextlib import redirect_stdout

import pytest
from typer.testing import CliRunner

import prrl
from prrl.cli.main import app, main
from prrl.datasets.relations import generate_corpus


def test_a_logged_warning_is_printed_on_standard_error(tmp_path):
    prrl.clean(generate_corpus(50).records, tmp_path, judge=False, train_model=False)
    (tmp_path / "mined-patterns.txt").write_text("edited")
    result = CliRunner().invoke(app, ["review", str(tmp_path), "-n", "0"])
    assert result.stderr.startswith("warning: Moved files") and result.stderr.count("\n") == 1


def test_main_writes_to_a_redirected_standard_output(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["prrl", "--version"])
    for name in "set_threshold", "freeze":  # these would affect later tests
        monkeypatch.setattr(f"gc.{name}", lambda *arguments: None)
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit):
        main()
    assert output.getvalue().strip()
