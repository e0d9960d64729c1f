"""Count the facts that `prrl align` finds in real biographies, by kind of mention.

`bioguide` reads JSON Lines of the Biographical Directory of the United States Congress. The facts are each
member's dates, parties, offices and relatives, and the document is the profile, with the member's id.
`corpus` rebuilds documents from an OpenNRE corpus: one per head entity, with its distinct sentences.
"""

import argparse
import gzip
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

import prrl

type Biography = tuple[dict[str, str], list[tuple[str, str, str, str, str]]]


def format_name(person: dict) -> str:
    return " ".join(filter(None, map(person.get, ("givenName", "middleName", "familyName"))))


def read_bioguide(records: Iterator[dict]) -> Iterator[Biography]:
    for record in records:
        tails = [(key, record[key], record[key]) for key in ("birthDate", "deathDate") if record.get(key)]
        for position in record.get("jobPositions", []):
            tails.append(("office", position["job"]["name"], position["job"]["name"]))
            parties = position.get("congressAffiliation", {}).get("partyAffiliation") or []
            tails += [("party", party["party"]["name"], party["party"]["name"]) for party in parties]
        for relative in (entry["relatedTo"] for entry in record.get("relationship", [])):
            tails.append(("relative", relative["usCongressBioId"], format_name(relative)))
        head = record["usCongressBioId"], format_name(record)
        yield {"id": head[0], "text": record.get("profileText", "")}, [(*head, *tail) for tail in tails]


def read_corpus(records: Iterator[dict]) -> Iterator[Biography]:
    records_by_head = defaultdict(list)
    for record in records:
        records_by_head[record["h"]["id"]].append(record)
    for head, rows in records_by_head.items():
        text = " ".join(dict.fromkeys(row["text"] for row in rows))
        facts = [(head, head, row["relation"], row["t"]["id"], row["t"]["id"]) for row in rows]
        yield {"title": head, "text": text}, [fact for fact in facts if fact[2] != "NA"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=["bioguide", "corpus"])
    parser.add_argument("file", type=Path, help="JSON Lines, compressed with gzip")
    parser.add_argument("--documents", type=int, default=2_000)
    parser.add_argument("--no-subject", action="store_true", help="omit the documents' ids and titles")
    parser.add_argument(
        "--headword", action="store_true", help="start each profile with the name, as in print"
    )
    parser.add_argument("--sample", type=int, default=0, help="print this many random rows of each group")
    options = parser.parse_args()
    read = read_bioguide if options.layout == "bioguide" else read_corpus
    with gzip.open(options.file) as lines:
        documents, fact_lists = zip(*islice(read(map(json.loads, lines)), options.documents), strict=True)
    facts = pd.DataFrame(
        [fact for facts in fact_lists for fact in facts],
        columns=["head_id", "head", "relation", "tail_id", "tail"],
    ).drop_duplicates(["head_id", "relation", "tail_id"])
    if options.headword:
        names = dict(zip(facts["head_id"], facts["head"], strict=True))
        for document in documents:
            document["text"] = f"{names.get(document['id'], '')}, {document['text']}"
    texts = pd.DataFrame(documents)[["text"]] if options.no_subject else pd.DataFrame(documents)

    with tempfile.TemporaryDirectory() as directory:
        result = prrl.align(facts, texts, Path(directory, "corpus.jsonl"), na_ratio=0)
        rows = [json.loads(line) for line in result.output.read_bytes().splitlines()]
    print(
        f"{len(texts):,} documents: {result.facts - len(result.unmatched):,} of {result.facts:,} facts found"
    )
    missing = Counter(result.unmatched["relation"].to_pylist())
    for relation, count in Counter(facts["relation"]).most_common(8):
        print(f"  {relation:20} {count - missing[relation]:6,} of {count:,}")

    print(f"  head mentions: {Counter(row.get('head_mention') for row in rows).most_common()}")
    rows_by_group = defaultdict(list)
    for row in rows:
        kinds = {row.get("head_mention", "name"), row.get("tail_mention", "name")}
        rows_by_group["two listed names" if kinds <= {"name", "ambiguous"} else "other mentions"].append(row)
    for group, group_rows in sorted(rows_by_group.items()):
        print(f"{len(group_rows):,} rows with {group}")
        for row in random.Random(0).sample(group_rows, min(options.sample, len(group_rows))):
            head, tail = row["h"], row["t"]
            print(f"  {head['id']} [{head['name']}] {row['relation']} [{tail['name']}]: {row['text']}")


if __name__ == "__main__":
    main()
