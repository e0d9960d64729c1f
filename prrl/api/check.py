"""Audits a corpus before any training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from prrl.corpus.config import ReadConfig
from prrl.corpus.read import CorpusSource, read_corpus
from prrl.corpus.summary import CorpusSummary, summarize_corpus
from prrl.corpus.validation import Finding, validate_corpus
from prrl.io.files import FilePath
from prrl.utils.errors import InputError


@dataclass(frozen=True)
class CheckResult:
    """The result of `check`.

    Attributes:
        data: Statistics of the data. None if an input is unreadable; the only finding then has the cause.
        test: Statistics of the test data, if any.
        findings: The errors, warnings and notes.
    """

    data: CorpusSummary | None
    test: CorpusSummary | None
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)


def check(
    data: CorpusSource,
    *,
    test: CorpusSource | None = None,
    config: ReadConfig | Mapping[str, Any] | FilePath | None = None,
) -> CheckResult:
    """Summarise a corpus, and find defects that would harm a run or inflate a test score.

    Args:
        data: A corpus file, a table, or a list of these.
        test: Test data, which is checked for overlap with `data`.
        config: A ReadConfig, a mapping or a YAML file.

    Returns:
        The statistics and the findings. An unreadable input is a finding, not an exception.

    Raises:
        InputError: If `config` is invalid.
    """
    settings = ReadConfig.load(config)
    try:
        corpus = read_corpus(data, settings)
        held_out = None if test is None else read_corpus(test, settings)
    except InputError as error:
        return CheckResult(None, None, [Finding("error", "unreadable", 0, str(error), "", "")])
    return CheckResult(
        summarize_corpus(corpus),
        summarize_corpus(held_out) if held_out else None,
        validate_corpus(corpus, held_out),
    )
