import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.patterns.files import load_patterns
from prrl.patterns.language import Pattern, parse_pattern
from prrl.utils.errors import InputError

ELEMENTS = st.lists(
    st.sampled_from(["born", "é", ",", ":", "*", "...", "\\*", "\\#", "\\{", "京"]), max_size=5
)


@settings(derandomize=True, deadline=None)
@given(st.text(st.sampled_from('not :{"\\#/é['), min_size=1, max_size=8), ELEMENTS, st.booleans())
def test_a_printed_pattern_parses_to_itself(relation, elements, negated):
    pattern = Pattern(relation, ("{head}", *elements), negated)
    assert parse_pattern(str(pattern)) == pattern


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_bom_comments_spacing_and_line_ends(tmp_path, newline):
    file = tmp_path / "p.txt"
    file.write_bytes(
        "\ufeff# mine\r\n\r\n  spouse :{Head}  Married { tail }\r\nspouse: wife … {tail}".replace(
            "\r\n", newline
        ).encode()
    )
    assert list(map(str, load_patterns(file))) == ["spouse: {head} married {tail}", "spouse: wife ... {tail}"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{head} married {tail}", "needs `Texture`|not valid JSON"),
        ("spouse married", "expected `relation: phrase`"),
        ("spouse: {haed} married", r"\{haed\} is unknown"),
        ("spouse: ...", "would match every sentence"),
    ],
)
def test_errors_name_the_line(tmp_path, line, cause):
    file = tmp_path / "p.txt"
    file.write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=rf"p\.txt, line 2: .*({cause})"):
        load_patterns(file)


def test_rehession_and_nero_files(tmp_path):
    record = {"reserved": "1", "Texture": "Her <JJ> aunt", "relationType": "/kin", "rule": ["1", "n"]}
    (tmp_path / "r.jsonl").write_text(json.dumps(record))
    (tmp_path / "n.json").write_text(json.dumps([["per:kin", "OBJ-PERSON , aunt of SUBJ-PERSON"]]))
    assert str(*load_patterns(tmp_path / "r.jsonl")) == "/kin: {tail} ... her * aunt ... {head}"
    assert str(*load_patterns(tmp_path / "n.json")) == "per:kin: {tail} , aunt of {head}"
