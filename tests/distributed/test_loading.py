import os

import pytest

from prrl.distributed.loading import InputPlan, find_shared_files, get_stamps, list_readers
from prrl.io.streams import get_file_stamp
from prrl.io.uris import compute_credentials_digest


@pytest.mark.parametrize(("other_stamp", "is_shared"), [("same", True), (None, False), ((1, 0), False)])
def test_the_driver_reads_only_files_that_a_worker_lacks(tmp_path, other_stamp, is_shared):
    (path := tmp_path / "a").write_text("a")
    stamp, calls = get_file_stamp(path), []
    plan = InputPlan(path, list, [lambda: calls.append(1) or ["first", "second"]])
    shared = find_shared_files([path], [[stamp], [stamp if other_stamp == "same" else other_stamp]])
    readers = list(list_readers([plan], shared, 2))
    assert bool(calls) != is_shared
    assert [block for _, reader in readers for block in reader()] == ["first", "second"]


def test_a_worker_with_other_store_settings_makes_no_request(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    driver_credentials = compute_credentials_digest()
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr("prrl.distributed.loading.get_file_stamp", os.fspath)
    assert get_stamps(["s3://bucket/a.jsonl", __file__, None], driver_credentials) == [None, __file__, None]
