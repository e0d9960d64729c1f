import pytest

from tests.extractor.samples import build_tiny_bert, generate_test_corpus


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return str(build_tiny_bert(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="session")
def training_rows():
    return generate_test_corpus(1200, seed=1).rows


@pytest.fixture(scope="session")
def test_corpus():
    return generate_test_corpus(400, seed=2, noise=0)
