"""Count the capitalised entities of an OpenNRE corpus that named-entity models find, and their CPU time."""

import argparse
import gzip
import json
import random
import time

from prrl.alignment.recognizer import EntityRecognizer
from prrl.utils.pretrained import DEFAULT_NER_MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON Lines with character spans, compressed with gzip")
    parser.add_argument("--models", nargs="+", default=[DEFAULT_NER_MODEL, "dslim/bert-base-NER"])
    parser.add_argument("--sentences", type=int, default=300)
    options = parser.parse_args()
    with gzip.open(options.corpus) as lines:
        records = random.Random(0).sample([*map(json.loads, lines)], options.sentences)
    for name in options.models:
        recognizer, start_time = EntityRecognizer(name, "cpu"), time.process_time()
        found = recognizer.find_spans([record["text"] for record in records])
        seconds = time.process_time() - start_time
        mentions = [
            (record[role]["pos"], spans)
            for record, spans in zip(records, found, strict=True)
            for role in "ht"
            if record["text"][record[role]["pos"][0]].isupper()
        ]
        exact = sum(any([*span[:2]] == pos for span in spans) for pos, spans in mentions)
        covered = sum(any(s.start <= pos[0] and pos[1] <= s.end for s in spans) for pos, spans in mentions)
        print(
            f"{name}: of {len(mentions)} mentions, {exact} exact and {covered} inside an entity; "
            f"{len(records) / seconds:.0f} sentences a CPU second"
        )


if __name__ == "__main__":
    main()
