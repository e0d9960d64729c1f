import pyarrow as pa
import pytest

import prrl


def build_record(head="Ann", tail="Bo", relation="knows", **fields):
    blank = {"id": None, "head_start": 0, "head_end": len(head)}
    return {"text": f"{head} met {tail}", "head": head, "tail": tail, "relation": relation, **blank, **fields}


VALID = [build_record(f"P{number}", "Q", "knows" if number % 4 else "NA") for number in range(16)]


def build_table(records):
    return pa.Table.from_pylist(records)


def count_findings(result):
    return {finding.kind: finding.rows for finding in result.findings}


def test_a_valid_corpus_is_counted_and_has_no_findings():
    result = prrl.check(
        build_table([*VALID, build_record("P1", "Q", text="P1 saw Q")]), test=build_table([build_record()])
    )
    assert (result.ok, result.findings) == (True, [])
    data = result.data
    assert (data.rows, data.pairs, data.bags, data.largest_bag, data.null_share) == (17, 16, 16, 2, 4 / 17)
    assert data.relations == {"knows": 13, "NA": 4}
    assert list(data.bag_sizes.values()) == [15, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("added", "expected", "ok"),
    [
        ([build_record(text="Ann left")], {"bad-spans": 1}, False),
        ([build_record(relation=None)], {"missing-values": 1}, False),
        ([build_record(head_start=1, head_end=4)], {"repaired-spans": 1}, True),
        ([build_record(text="Annabel met Bo", head_end=5)], {"ragged-spans": 1}, True),
        ([build_record("Ann Bo", text="Ann Bo")], {"overlapping-spans": 1}, True),
        ([build_record()] * 3, {"duplicates": 2}, True),
        ([build_record(id="a"), build_record("Cy", id="a")], {"repeated-ids": 1}, True),
        ([build_record(relation="owns")], {"rare-relations": 1}, True),
        ([build_record(relation="Knows")], {"rare-relations": 1, "similar-relations": 13}, True),
        ([build_record(relation="Other")], {"rare-relations": 1, "null-like-relations": 1}, True),
        ([build_record(), build_record(relation="NA")], {"null-and-related": 1}, True),
        (
            [build_record(), build_record(relation="owns")],
            {"rare-relations": 1, "several-relations": 2},
            True,
        ),
        ([build_record(text=f"Ann met Bo {n}") for n in range(50_000)], {"large-bags": 50_000}, True),
    ],
)
def test_each_fault_is_found_alone(added, expected, ok):
    result = prrl.check(build_table(VALID + added))
    assert (count_findings(result), result.ok) == (expected, ok)


def test_too_few_kinds_of_label():
    related = [row for row in VALID if row["relation"] != "NA"]
    assert count_findings(prrl.check(build_table(related))) == {"one-relation": 12}
    assert "no-null-relation" in count_findings(
        prrl.check(build_table([*related, build_record(relation="owns")]))
    )


def test_pairs_shared_in_either_order_and_unseen_relations():
    test = build_table(
        [
            build_record(),
            build_record("Q", "P3"),
            build_record("P2", "Q"),
            build_record("Cy", relation="owns"),
        ]
    )
    result = prrl.check(build_table(VALID), test=test)
    assert (count_findings(result), result.ok) == ({"shared-pairs": 2, "unseen-relations": 1}, False)
    assert result.findings[0].example == "table, record 2 (Q, knows, P3): [Q] met [P3]"


def test_an_unreadable_file_is_a_finding(tmp_path):
    result = prrl.check(tmp_path / "absent.csv")
    assert not result.ok
    assert "absent.csv: there is no such file" in result.findings[0].message
