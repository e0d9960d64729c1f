"""Errors that a user can act on. The command line prints them without a traceback."""

from prrl.utils.formatting import format_path


class PrrlError(Exception):
    """The base class of errors that the user can fix. The message says how."""


class InputError(PrrlError):
    """Bad input, named by file, record and cause.

    >>> print(InputError("it has no relation", "train.jsonl", "line 3"))
    train.jsonl, line 3: it has no relation
    """

    def __init__(self, cause: str, file: object = None, record: str | None = None) -> None:
        # Unpickling an error from a worker calls the constructor with `args`.
        super().__init__(cause, file, record)
        self.cause, self.file, self.record = cause, file, record

    def __str__(self) -> str:
        location = ", ".join(format_path(part) for part in (self.file, self.record) if part is not None)
        return f"{location}: {self.cause}" if location else self.cause


class WorkerLostError(PrrlError):
    """A worker's process or node died."""
