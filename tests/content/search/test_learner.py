import random

import numpy as np
import pytest
from hypothesis import given

import prrl
from prrl.content.config import ContentConfig, SearchConfig
from prrl.content.frames.reader import read_frames
from prrl.content.generator import PLANTED_RULES, generate_frames
from prrl.content.rules.conditions import Traverse
from prrl.content.rules.evaluator import apply_rules, evaluate_condition
from prrl.content.rules.parser import parse_rules
from prrl.content.search.fitness import Counts, Fitness, pack_bits
from prrl.content.search.islands import evolve_islands
from prrl.content.search.learner import learn_rules
from prrl.content.search.predicate_matrix import PredicateIndex
from prrl.content.selections import Labels, read_gold
from prrl.distributed.worker_group import LocalRuntime
from prrl.io.checkpoint import Checkpoint
from tests.content.strategies import QUICK_SETTINGS, records


def learn(frames, target, **settings):
    labels = Labels(target.astype(float), np.ones(len(frames), bool))
    return learn_rules(frames, {"": labels}, ContentConfig.load(settings))[""].rule_set


def test_the_generator_follows_its_planted_rules():
    biographies, gold = generate_frames(50)
    assert (
        prrl.evaluate_content(
            prrl.select_content(parse_rules(PLANTED_RULES), biographies).selections, gold
        ).f1
        == 1
    )


@pytest.mark.parametrize(
    "settings", [{"seed": 0}, {"seed": 1}, {"search.pooled": False, "search.test_cost": 0}]
)
def test_planted_rules_are_recovered_from_noisy_labels(settings):
    biographies, gold = generate_frames(600, seed=settings.get("seed", 2))
    frames = read_frames(biographies)
    flipped = np.random.default_rng(0).random(len(frames.facts)) < 0.1
    rule_set = learn(frames, (read_gold(gold, frames).target > 0) ^ flipped, **settings)
    fresh, fresh_gold = generate_frames(300, seed=99)
    scores = prrl.evaluate_content(prrl.select_content(rule_set, fresh).selections, fresh_gold)
    assert scores.f1 >= 0.99
    assert 'TRAVERSE(../../type, IN("daughter", "son"))' in str(
        rule_set.rules["relatives", "name", "first"][0]
    )


def test_rules_found_on_a_sample_are_counted_on_all_frames():
    biographies, gold = generate_frames(900)
    frames = read_frames(biographies)
    rules = learn(frames, read_gold(gold, frames).target, **{"search.max_frames": 300}).rules
    schools = sum(pointer.startswith("/education") for line in gold for pointer in line["selected"])
    assert str(rules["education", "country"][0]).endswith(f'"Scotland")  [support {schools}, precision 1]')


def test_random_labels_give_no_conditions():
    frames = read_frames(generate_frames(300)[0])
    assert learn(frames, np.random.default_rng(0).random(len(frames.facts)) < 0.3).test_count == 0


def test_alpha_trades_precision_for_recall():
    frames = read_frames([{"often": 1, "seldom": 1}] * 100)
    target = np.array([(n < 90, n < 25) for n in range(100)]).ravel()
    assert [("seldom",) in learn(frames, target, **{"search.alpha": a}).rules for a in (1, 3)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("rare_selected", [True, False])
def test_an_unseen_path_follows_the_rare_ones(rare_selected):
    frames = read_frames([{"name": "x", "age": 1, f"rare{n}": "y"} for n in range(60)])
    rule_set = learn(frames, np.array([True, False, rare_selected] * 60))
    (line,) = prrl.select_content(rule_set, [{"name": "x", "age": 1, "new": "y"}]).selections
    assert line["selected"] == ["/name", "/new"][: 1 + rare_selected]


def test_weights_rank_values_that_no_rule_selects():
    rng = random.Random(0)
    biographies = [{"id": n, "name": "x", "tags": rng.sample("abcd", 4)} for n in range(40)]
    gold = [
        {"id": p["id"], "selected": ["/name", f"/tags/{p['tags'].index('c')}"][:kept]}
        for p in biographies
        for kept in (1, 1, 2)
    ]
    rule_set = prrl.learn_content(biographies, gold=gold).rules
    new = [{"name": "y", "tags": ["a", "c", "d"]}]
    assert prrl.select_content(rule_set, new).selections[0]["selected"] == ["/name"]
    assert prrl.select_content(rule_set, new, top=2).selections[0]["selected"] == ["/name", "/tags/1"]


@QUICK_SETTINGS
@given(records)
def test_the_predicate_matrix_agrees_with_the_evaluator(records):
    frames = read_frames(records * 3)
    for path, nodes in frames.nodes_by_path.items():
        table = PredicateIndex(frames).get_matrix(path)
        tests = [
            Traverse(0, attribute.down, test) for attribute in table.attributes for test in attribute.tests
        ]
        for rows in np.arange(len(nodes)), np.arange(len(nodes))[:1]:
            counter = table.get_counter(rows, np.ones(len(rows)))
            expected = [evaluate_condition(frames, test, nodes[rows]).sum() for test in tests]
            assert counter.facts.tolist() == [expected[column] for column in counter.columns]
            assert any(counter.facts) == any(expected)


def run_hard_search(workers=1, **settings):
    truths = np.random.default_rng(0).random((30, 2000)) < 0.5
    target = (truths[20] & truths[25] & ~truths[9]) | (truths[14] & truths[29])
    config = SearchConfig(**settings)
    fitness = Fitness([*map(pack_bits, truths)], [1] * 30, target.astype(float), Counts(), config)
    return evolve_islands({"p": fitness}, {"p": []}, config, 0, LocalRuntime(workers), Checkpoint())["p"]


def test_evolution_finds_a_dnf_and_restores_the_global_random_state():
    before = random.getstate()
    assert run_hard_search().best == [(19, 40, 50), (28, 58)]
    assert random.getstate() == before


def test_migration_copies_the_best_genome_to_the_next_island():
    def compute_lag(migrants):
        history = np.array(
            run_hard_search(migrants=migrants, migration_interval=1, generations=6, patience=9).history
        )
        return (np.roll(history, 1, axis=0)[:, :-1, 0] - history[:, 1:, 0]).max()

    assert compute_lag(migrants=1) <= 0 < compute_lag(migrants=0)


def test_islands_give_the_same_result_on_more_workers_than_islands():
    assert run_hard_search(workers=7, generations=10) == run_hard_search(generations=10)


def learn_from_rules(rules, records, **settings):
    frames = read_frames(records)
    return learn(frames, apply_rules(frames, parse_rules(rules)).selected, **settings)


def test_tables_with_distinct_headers_share_one_wildcard_rule():
    rng = random.Random(0)
    tables = [{"rows": [{f"c{n}{k}": rng.random() for k in "ab"} for _ in range(4)]} for n in range(80)]
    (block,) = learn_from_rules("FOR rows/* SELECT TRAVERSE(.., POSITION = 1)", tables).blocks
    assert f"{block.header} {block.rules[0].statement}" == "FOR rows/* SELECT TRAVERSE(.., POSITION <= 1)"


@pytest.mark.parametrize("condition", ["LARGEST", 'CONTAINS("prize")', 'VALUE >= 50 "kg"'])
def test_each_kind_of_test_is_learned_and_like_paths_share_it(condition):
    rng = random.Random(0)
    generate = {
        "L": rng.random,
        "C": lambda: f"{rng.choice(['prize', 'list', 'note'])} {rng.random()}",
        "V": lambda: f"{rng.randrange(10) * 10} kg",
    }[condition[0]]
    records = [{key: [generate() for _ in range(3)] for key in "ab"} for _ in range(80)]
    (block,) = learn_from_rules(f"FOR a, b SELECT {condition}", records).blocks
    assert (block.header, str(block.rules[0].condition)) == ("FOR a, b", condition)


def test_a_path_of_one_frame_gets_no_rule_and_the_file_fits_max_lines():
    records = [{f"column number {k}": k for k in range(150)} for _ in range(40)]
    records[0]["once"] = [1] * 50
    rules = "FOR once SELECT TRUE OTHERWISE SELECT VALUE < 100"
    assert len(learn_from_rules(rules, records).rules) == 100
    assert len(str(learn_from_rules(rules, records, **{"search.max_lines": 20})).splitlines()) <= 20


def test_the_inferred_notation_is_stored_in_the_rules():
    records = [{"price": price} for price in ("3,5", "20,25", "1.250", "2.400,75")] * 15
    rule_set = parse_rules(str(learn(read_frames(records), np.array([0, 0, 1, 1] * 15))))
    assert prrl.select_content(rule_set, [{"price": "1.250"}]).selections[0]["selected"] == ["/price"]


def test_paths_in_one_block_are_ranked_by_their_own_rates():
    frames = read_frames([{"often": 1, "always": 1}] * 200)
    rule_set = learn(frames, np.array([(n % 10 < 7, True) for n in range(200)]).ravel())
    assert len(rule_set.blocks) == 1
    assert prrl.select_content(rule_set, [{"often": 1, "always": 1}], top=1).selections[0]["selected"] == [
        "/always"
    ]
