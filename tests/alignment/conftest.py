import pytest


@pytest.fixture
def write(tmp_path):
    """Return a function that writes text to a file in `tmp_path`."""

    def write_file(content, name):
        (path := tmp_path / name).write_text(content)
        return path

    return write_file
