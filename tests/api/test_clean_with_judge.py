"""The default path, with the real judge. `make test` downloads it first."""

import pytest

import prrl

NAMES = ["Ada Quill", "Omar Venn", "Lena Marsh", "Ivo Brandt", "Nina Okoro", "Paul Reyes"]
RELATIONS = {
    "employer": (
        ["Norvik Bank", "Halden Steel"],
        ["{h} works for {t}.", "{t} hired {h} as an engineer.", "{h} is a senior analyst at {t}."],
        [
            "{h} never worked for {t}.",
            "{h} hopes to work for {t}.",
            "{h} wrote a critical article about {t}.",
        ],
    ),
    "person/place_of_birth": (
        ["Tarnby", "Oakfield"],
        ["{h} was born in {t}.", "Born in {t}, {h} learned to sail early.", "{t} is the birthplace of {h}."],
        ["{h} was not born in {t}.", "{h} gave a concert in {t} last year."],
    ),
    # The knowledge base lists the pupil as the head.
    "teacher_of": (
        ["Hugo Lind", "Rosa Kemp"],
        ["{t} taught {h} the violin.", "{h} was a student of {t}.", "{t} was the teacher of {h}."],
        ["{h} never met {t}.", "{h} bought a house from {t}."],
    ),
}


@pytest.fixture(scope="module")
def result():
    records = []
    for relation, (tails, right, wrong) in RELATIONS.items():
        for index, template in enumerate(right * 3 + wrong * 2):
            head, tail = NAMES[index % len(NAMES)], tails[index // len(NAMES) % len(tails)]
            text = template.format(h=head, t=tail)
            records.append(
                {"text": text, "head": head, "tail": tail, "relation": relation, "right": template in right}
            )
    return prrl.clean(records, train_model=False)


def test_the_judge_separates_right_labels_from_wrong_and_negated_ones(result):
    verdicts = result.verdicts.to_pandas()
    assert (verdicts.keep == verdicts.right).mean() >= 0.9 > verdicts.right.mean()
    assert not verdicts.keep[verdicts.text.str.contains("never|not|hopes")].any()


def test_the_judge_finds_each_direction(result):
    reversed_relations = [entry["name"] for entry in result.summary["hypotheses"] if entry["reversed"]]
    assert reversed_relations == ["teacher_of"]
