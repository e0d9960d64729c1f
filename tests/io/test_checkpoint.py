import numpy as np
import pytest

from prrl.io.checkpoint import Checkpoint, State
from prrl.utils.errors import InputError


def test_a_checkpoint_resumes_only_the_same_run(tmp_path):
    Checkpoint(tmp_path, {"settings": {"seed": 1}}).save(State({"episode": 3}, {"w": np.arange(3)}))
    state = Checkpoint(tmp_path, {"settings": {"seed": 1}}, resume=True).latest
    assert (state.values, state.arrays["w"].tolist()) == ({"episode": 3}, [0, 1, 2])
    with pytest.raises(InputError, match=r"settings\.seed changed from 1 to 2"):
        Checkpoint(tmp_path, {"settings": {"seed": 2}}, resume=True)


def test_stages_are_saved_independently(tmp_path):
    checkpoint = Checkpoint(tmp_path)
    checkpoint.get_stage("a").save(State({"done": 1}, {"w": np.zeros(1)}))
    checkpoint.get_stage("b").save(State({"done": 2}, {"w": np.ones(1)}))
    resumed = Checkpoint(tmp_path, resume=True)
    assert [resumed.get_stage(name).latest.arrays["w"][0] for name in "ab"] == [0, 1]
    assert resumed.get_stage("c").latest is None
