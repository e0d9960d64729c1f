import pytest

from prrl.io.metadata import read_metadata, write_metadata
from prrl.utils.errors import InputError


def test_a_newer_format_is_refused(tmp_path):
    write_metadata(tmp_path / "run.json", "run", 2, {})
    with pytest.raises(InputError, match="upgrade prrl"):
        read_metadata(tmp_path / "run.json", "run", 1)
