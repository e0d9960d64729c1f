"""Annotated documents, written in each tool's format and read back."""

import json
from itertools import combinations
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.corpus.read import read_corpus
from prrl.utils.errors import InputError

NAMES = ["Ann Lee", "Zoë", "北京", "R&D <Ltd>", "Bo"]
FILLERS = [" met ", " 🙂 and ", ' , "the" ']


@st.composite
def documents(draw):
    """Return one sentence, its (name, start, end) mentions, and (head, tail, label) relations."""
    text, mentions = "Then", []
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True)):
        text += draw(st.sampled_from(FILLERS)) + name
        mentions.append((name, len(text) - len(name), len(text)))
    pairs = st.permutations(range(len(mentions))).map(lambda indices: indices[:2])
    relations = draw(st.lists(st.tuples(pairs, st.sampled_from(["knows", "part_of"])), max_size=3))
    return text, mentions, [(*pair, label) for pair, label in relations]


def format_doccano(documents):
    records = (
        {
            "id": number,
            "text": text,
            "entities": [
                {"id": index, "label": "X", "start_offset": start, "end_offset": end}
                for index, (_, start, end) in enumerate(mentions)
            ],
            "relations": [{"from_id": head, "to_id": tail, "type": label} for head, tail, label in relations],
        }
        for number, (text, mentions, relations) in enumerate(documents)
    )
    return {"data.jsonl": "".join(json.dumps(record) + "\n" for record in records)}


def format_label_studio(documents):
    tasks = []
    for number, (text, mentions, relations) in enumerate(documents):
        result = [
            {
                "id": name,
                "type": "labels",
                "value": {"start": start, "end": end, "text": name, "labels": ["X"]},
            }
            for name, start, end in mentions
        ]
        for head, tail, label in relations:
            first, second = (mentions[index][0] for index in sorted((head, tail)))
            direction = "right" if head < tail else "left"
            result.append(
                {
                    "type": "relation",
                    "from_id": first,
                    "to_id": second,
                    "direction": direction,
                    "labels": [label],
                }
            )
        annotations = [{"result": result}, {"result": [], "was_cancelled": True}]
        tasks.append({"id": number, "data": {"title": "Ann " * 50, "body": text}, "annotations": annotations})
    return {"data.json": json.dumps(tasks, indent=1)}


def format_brat(documents):
    files = {}
    for number, (text, mentions, relations) in enumerate(documents):
        lines = [f"T{index}\tX {start} {end}\t{name}" for index, (name, start, end) in enumerate(mentions)]
        lines += [
            f"R{i}\t{label} Arg1:T{head} Arg2:T{tail}\t" for i, (head, tail, label) in enumerate(relations)
        ]
        files |= {
            f"{number}.ann": "\n".join([*lines, "#1\tAnnotatorNotes T0\tok"]),
            f"{number}.txt": text + "\n",
        }
    return files


def format_pubtator(documents):
    lines = []
    for number, (text, mentions, relations) in enumerate(documents):
        lines += [f"{number}|t|A title.", f"{number}|a|{text}"]
        lines += [f"{number}\t{start + 9}\t{end + 9}\t{name}\tX\t{name}" for name, start, end in mentions]
        lines += [f"{number}\t{label}\t{mentions[h][0]}\t{mentions[t][0]}" for h, t, label in relations] + [
            ""
        ]
    return {"data.txt": "\n".join(lines)}


def format_bioc_xml(documents):
    lines = ["<?xml version='1.0'?>", "<!DOCTYPE collection SYSTEM 'BioC.dtd'>", "<collection>"]
    for number, (text, mentions, relations) in enumerate(documents):
        lines += [f"<document><id>{number}</id><passage><offset>7</offset><text>{escape(text)}</text>"]
        lines += [
            f'<annotation id="{start}"><infon key="identifier">{escape(name)}</infon>'
            f'<text>{escape(name)}</text><location offset="{start + 7}" length="{end - start}"/></annotation>'
            for name, start, end in mentions
        ]
        lines += ["</passage>"]
        lines += [
            f'<relation><infon key="type">{label}</infon>'
            f'<infon key="entity1">{escape(mentions[head][0])}</infon>'
            f'<infon key="entity2">{escape(mentions[tail][0])}</infon></relation>'
            for head, tail, label in relations
        ]
        lines += ["</document>"]
    return {"data.xml": "\n".join([*lines, "</collection>"])}


def format_bioc_json(documents):
    converted = []
    for number, (text, mentions, relations) in enumerate(documents):
        annotations = [
            {"id": str(index), "text": name, "locations": [{"offset": start, "length": end - start}]}
            for index, (name, start, end) in enumerate(mentions)
        ]
        links = [
            {"infons": {"type": label}, "nodes": [{"refid": str(head)}, {"refid": str(tail)}]}
            for head, tail, label in relations
        ]
        passage = {"offset": 0, "sentences": [{"offset": 0, "text": text, "annotations": annotations}]}
        converted.append({"id": str(number), "passages": [passage], "relations": links})
    return {"data.json": json.dumps({"source": "test", "documents": converted}, indent=1)}


@pytest.mark.parametrize(
    "format_files",
    [format_doccano, format_label_studio, format_brat, format_pubtator, format_bioc_xml, format_bioc_json],
)
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(documents=st.lists(documents(), min_size=1, max_size=3), windows=st.booleans())
def test_round_trip(tmp_path_factory, format_files, documents, windows):
    directory = tmp_path_factory.mktemp("annotations")
    for name, content in format_files(documents).items():
        (directory / name).write_text(content, *(("utf-8-sig", None, "\r\n") if windows else ("utf-8",)))
    corpus = read_corpus(directory)
    assert corpus.usable.all() and not corpus.origins["repaired"].to_numpy().any()
    for number, (text, mentions, relations) in enumerate(documents):
        rows = [row for row in corpus.rows.to_pylist() if row["id"].partition("#")[0] == str(number)]
        found = [
            (
                *((row[f"{r}_id"], row[f"{r}_start"], row[f"{r}_end"]) for r in ("head", "tail")),
                row["relation"],
            )
            for row in rows
        ]
        assert {row["text"] for row in rows} == {text}
        assert found[: len(relations)] == [(mentions[h], mentions[t], label) for h, t, label in relations]
        unrelated = {*combinations(range(len(mentions)), 2)} - {tuple(sorted(link[:2])) for link in relations}
        assert sorted((sorted(pair), label) for *pair, label in found[len(relations) :]) == sorted(
            (sorted([mentions[first], mentions[second]]), "NA") for first, second in unrelated
        )


def list_rows(corpus):
    return [
        tuple(row.values())
        for row in corpus.rows.select(["text", "head_id", "relation", "tail_id"]).to_pylist()
    ]


def test_null_pairs_lie_no_further_apart_than_the_relations(write):
    text = "Ann met Bo. Cy left. Di came."
    mentions = [(name, text.index(name), text.index(name) + len(name)) for name in ("Ann", "Bo", "Cy", "Di")]
    within, across = (
        format_doccano([(text, mentions, [link])])["data.jsonl"] for link in ((1, 0, "r"), (1, 2, "r"))
    )
    assert list_rows(read_corpus(write(within))) == [("Ann met Bo.", "Bo", "r", "Ann")]
    assert list_rows(read_corpus(write(across))) == [
        ("Ann met Bo. Cy left.", "Bo", "r", "Cy"),
        ("Ann met Bo.", "Ann", "NA", "Bo"),
        ("Ann met Bo. Cy left.", "Cy", "NA", "Ann"),
        ("Cy left. Di came.", "Cy", "NA", "Di"),
    ]


def test_pubtator_links_the_closest_mentions_and_orients_null_pairs_by_type(write):
    lines = [
        "7|t|Zol and fever.",
        "7|a|Rash or itch follows Zol.",
        "7\t0\t3\tZol\tChemical\tC1",
        "7\t8\t13\tfever\tDisease\tD1",
        "7\t15\t27\tRash or itch\tDisease\tD2|D3\tRash|itch",
        "7\t36\t39\tZol\tChemical\tC1",
        "7\tCID\tC1\tD2",
        "7\tCID\tC1\tD9",
    ]
    corpus = read_corpus(write("\n".join(lines), "data.txt"))
    assert corpus.rows["problem"].to_pylist()[:3] == [None, "it has no head", None]
    assert [row for row in list_rows(corpus) if row[1] == "C1"] == [
        ("Rash or itch follows Zol.", "C1", "CID", "D2"),
        ("Zol and fever.", "C1", "NA", "D1"),
        ("Rash or itch follows Zol.", "C1", "NA", "D3"),
    ]


@pytest.mark.parametrize("start", [7, 8])
def test_brat_offsets_may_count_crlf_as_one_or_two_characters(write, start):
    write("Hello.\r\nAnn met Ann", "a.txt")
    path = write(
        f"T1\tX {start} {start + 3}\tAnn\nT2\tX {start + 8} {start + 11}\tAnn\nR1\tr A:T2 B:T1", "a.ann"
    )
    corpus = read_corpus(path)
    assert list_rows(corpus) == [("Ann met Ann", "Ann", "r", "Ann")]
    assert (corpus.rows["head_start"][0].as_py(), corpus.origins["repaired"][0].as_py()) == (8, False)


DOCRED = {
    "sents": [["Hi", "."], ["Ann", "left", "Bo"], ["She", "likes", "Oslo"], ["Bye"]],
    "vertexSet": [
        [{"name": "Ann", "sent_id": 1, "pos": [0, 1]}],
        [{"name": "Oslo", "sent_id": 2, "pos": [2, 3]}],
        [{"name": "Bo", "sent_id": 1, "pos": [2, 3]}],
    ],
}


@pytest.mark.parametrize(
    "labels", [[{"h": 0, "t": 1, "r": "P1"}], {"head": [0], "tail": [1], "relation_id": ["P1"]}]
)
def test_docred_gives_null_rows_for_unlabelled_pairs(labels):
    corpus = read_corpus([DOCRED | {"labels": labels}])
    assert list_rows(corpus) == [
        ("Ann left Bo She likes Oslo", "Ann", "P1", "Oslo"),
        ("Ann left Bo", "Ann", "NA", "Bo"),
        ("Ann left Bo She likes Oslo", "Oslo", "NA", "Bo"),
    ]
    assert corpus.rows["tail_start"].to_pylist() == [22, 9, 9]


def test_docred_without_labels_is_unlabelled_in_both_orders():
    assert len({row[1::2] for row in list_rows(read_corpus([DOCRED], labelled=False))}) == 6
    with pytest.raises(InputError, match="it has no relation"):
        read_corpus([DOCRED])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "1|t|A\n1|a|B\n1\t0\t1\n", "line 3: expected a PubTator"),
        ("a.xml", "<collection><document><id>1</id></document><document>", "document 2: not valid BioC"),
        ("a.xml", "<?xml version='1.0'?><rows><row>1,2</row></rows>", "this is XML"),
        ("b.ann", "T1\tX 0 one\tAnn", "line 1: not a brat annotation"),
        ("c.ann", "", r"c\.txt: there is no such file"),
    ],
)
def test_malformed_annotations_name_the_record(write, name, content, message):
    write("Ann", "b.txt")
    with pytest.raises(InputError, match=message):
        read_corpus(write(content, name))
