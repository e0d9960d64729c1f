import pytest

from prrl.io.config import Config
from prrl.utils.errors import InputError


class Inner(Config):
    rate: float = 0.1
    steps: int = 2


class Outer(Config):
    seed: int = 0
    inner: Inner = Inner()


def test_flags_override_the_file_and_none_overrides_nothing(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text("\ufeffseed: 4\r\ninner:\r\n  rate: 1e-3\r\n  steps: 9\r\n")
    assert Outer.load(file, seed=None, **{"inner.steps": 5}) == Outer(seed=4, inner=Inner(rate=1e-3, steps=5))


def test_a_misspelt_setting_is_named_with_its_file(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text("inner:\n  stpes: 3\n")
    with pytest.raises(InputError, match=r"c\.yaml, setting inner\.stpes: there is no such setting"):
        Outer.load(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2: 'seed' is set twice"),
        ("inner.rate: 1\ninner:\n  rate: 2\n", "line 3: 'inner.rate' is set twice"),
        ("inner: &a\n  inner: *a\n", "with aliases expanded"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "aliases"),
    ],
)
def test_duplicate_keys_and_unbounded_aliases_are_rejected(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        Outer.load(tmp_path / "c.yaml")


def test_a_merge_key_may_be_overridden(tmp_path):
    (tmp_path / "c.yaml").write_text("inner:\n  <<: {rate: 0.5, steps: 3}\n  steps: 4\n")
    assert Outer.load(tmp_path / "c.yaml").inner == Inner(rate=0.5, steps=4)
