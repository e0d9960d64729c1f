import os

import pytest

from prrl.runtime.local_ray import connect

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="module")
def local_ray():
    """One private Ray for a module's tests; `open_runtime` joins it."""
    with connect(cores=4, address=None):
        yield


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    os.environ["PRRL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
