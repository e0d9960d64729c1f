import re
from contextlib import contextmanager


@contextmanager
def assert_logs(caplog, pattern):
    """Assert that the block logs a message that matches `pattern`."""
    caplog.clear()
    yield
    assert re.search(pattern, caplog.text), caplog.text
