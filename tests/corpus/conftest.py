"""The same three records, as each format would hold them."""

import csv
import gzip
import io
import json
from unicodedata import normalize

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# Tokens, relation, and the tokens that the head and the tail span.
RECORDS = [
    (["Zoë", "Nan", "was", "born", "in", "São", "Paulo", "."], "birthplace", (0, 2), (5, 7)),
    (["🙂", "Oslo", "hired", "null", ",", "he", "said"], "employer", (3, 4), (1, 2)),
    (["Ann", "never", "met", "Bo", "Li", ";", "007", "did"], "NA", (0, 1), (3, 5)),
]


def _generate_views():
    for tokens, relation, *spans in RECORDS:
        entities = []
        for first, last in spans:
            name = " ".join(tokens[first:last])
            start = sum(len(token) + 1 for token in tokens[:first])
            entities.append({"name": name, "chars": [start, start + len(name)], "tokens": [first, last]})
        yield tokens, " ".join(tokens), relation, *entities


def _format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def _format_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([list(rows[0]), *(row.values() for row in rows)])
    return text.getvalue()


def _format_parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue()


def _format_semeval(number, tokens, relation, head, tail):
    marked = list(tokens)
    for mark, entity in zip(("e1", "e2"), sorted([head, tail], key=lambda e: e["tokens"]), strict=True):
        first, last = entity["tokens"]
        marked[first] = f"<{mark}>{marked[first]}"
        marked[last - 1] += f"</{mark}>"
    label = relation + ("(e1,e2)" if head["tokens"] < tail["tokens"] else "(e2,e1)")
    return f'{number}\t"{" ".join(marked)}"\r\n{"Other" if relation == "NA" else label}\r\nComment:\r\n\r\n'


def _format_lin(text, relation, head, tail, end):
    names = [entity["name"] for entity in (head, tail)]
    joined = [name.replace(" ", "_") for name in names]
    for name, word in zip(names, joined, strict=True):
        text = text.replace(name, word)
    return "\t".join([*names, *joined, relation, text]) + end


def _build_contents():
    views = list(_generate_views())
    opennre = [
        {
            "text": s,
            "relation": r,
            "h": {"name": h["name"], "pos": h["chars"]},
            "t": {"name": t["name"], "pos": t["chars"]},
        }
        for _, s, r, h, t in views
    ]
    table = [{"Sentence": s, "Head": h["name"], "Tail": t["name"], "Relation": r} for _, s, r, h, t in views]
    spanned = [
        {"text": s, "label": r, "e1_start": h["chars"][0], "e1_end": h["chars"][1], "e2_span": t["chars"]}
        for _, s, r, h, t in views
    ]

    def build_entity(entity, unit, shorter=0):
        return {"word": entity["name"], "pos": [entity[unit][0], entity[unit][1] - shorter]}

    def build_inclusive_offsets(role, entity):
        return {f"{role}_start": entity["tokens"][0], f"{role}_end": entity["tokens"][1] - 1}

    def build_vertex(entity):
        return [{"name": entity["name"], "sent_id": 1, "pos": entity["tokens"]}]

    def build_fewrel_entity(entity):
        return [entity["name"], entity["name"], [list(range(*entity["tokens"]))]]

    return {
        "opennre.jsonl": _format_json_lines(opennre),
        "opennre.jsonl.gz": gzip.compress(_format_json_lines(opennre).encode()),
        "windows.jsonl": "\ufeff" + _format_json_lines(opennre).replace("\n", "\r\n\r\n"),
        "decomposed.jsonl": normalize("NFD", json.dumps(opennre, ensure_ascii=False)),
        "indented.json": json.dumps(opennre, indent=2, ensure_ascii=False),
        "wrapped.json": json.dumps({"data": opennre}, indent=1),
        "tokens.txt": _format_json_lines(
            {"token": w, "relation": r, "h": build_entity(h, "tokens"), "t": build_entity(t, "tokens")}
            for w, _, r, h, t in views
        ),
        "old-opennre.json": json.dumps(
            [
                {
                    "sentence": s,
                    "relation": r,
                    "head": build_entity(h, "chars"),
                    "tail": build_entity(t, "chars"),
                }
                for _, s, r, h, t in views
            ]
        ),
        "arnor.json": json.dumps(
            [
                {
                    "sentence": s,
                    "relation": r,
                    "head": build_entity(h, "tokens", 1),
                    "tail": build_entity(t, "tokens", 1),
                }
                for _, s, r, h, t in views
            ]
        ),
        "tacred.json": json.dumps(
            [
                {
                    "token": w,
                    "relation": r.replace("NA", "no_relation"),
                    **build_inclusive_offsets("subj", h),
                    **build_inclusive_offsets("obj", t),
                }
                for w, _, r, h, t in views
            ]
        ),
        "fewrel.json": json.dumps(
            {
                r: [{"tokens": w, "h": build_fewrel_entity(h), "t": build_fewrel_entity(t)}]
                for w, _, r, h, t in views
            }
        ),
        "casrel.json": json.dumps(
            [{"text": s, "triple_list": [[h["name"], r, t["name"]]]} for _, s, r, h, t in views]
        ),
        "cotype.jsonl": _format_json_lines(
            {
                "sentText": s + "\r\n",
                "relationMentions": [
                    {"em1Text": h["name"], "em2Text": t["name"], "label": r.replace("NA", "None")}
                ],
            }
            for _, s, r, h, t in views
        ),
        "docred.json": json.dumps(
            [
                {
                    "sents": [["Hello", "."], w],
                    "vertexSet": [build_vertex(t), build_vertex(h)],
                    "labels": [{"h": 1, "t": 0, "r": r}],
                }
                for w, _, r, h, t in views
            ]
        ),
        "semeval.txt": "".join(_format_semeval(n, w, r, h, t) for n, (w, _, r, h, t) in enumerate(views)),
        "lin-6.txt": "".join(_format_lin(*view[1:], " ###END###\n") for view in views),
        "lin-7.txt": "".join(_format_lin(*view[1:], "\t###END###\n") for view in views),
        "lin-unmarked.tsv": "".join(_format_lin(*view[1:], "\n") for view in views),
        "table.csv": _format_csv(table),
        "table.tsv": _format_csv(table, "\t"),
        "excel.csv": "\ufeff[Draft] sentences;;;\r\n;;;\r\n" + _format_csv(table, ";") + ";;;\r\n",
        "spans.csv": _format_csv(spanned),
        "pandas.csv": _format_csv(
            [
                {"token": w, "relation": r, "h_pos": h["tokens"], "t_pos": t["tokens"]}
                for w, _, r, h, t in views
            ]
        ),
        "table.parquet": _format_parquet(table),
        "opennre.parquet": _format_parquet(opennre),
    }


CONTENTS = _build_contents()


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes or a list of JSON records to a file."""

    def write(content, name="corpus.jsonl"):
        content = _format_json_lines(content) if isinstance(content, list) else content
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=CONTENTS)
def any_format(request, write):
    return write(CONTENTS[request.param], request.param)


@pytest.fixture
def sample(write):
    return lambda name: write(CONTENTS[name], name)
