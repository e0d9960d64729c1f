import numpy as np
from pytest import approx

from prrl.corpus.read import read_corpus
from prrl.datasets.relations import generate_corpus
from prrl.label_model.sentences import Sentences
from prrl.label_model.text_model import Examples, fit_text_model


def test_a_pairs_own_targets_never_reach_its_scores():
    sentences = Sentences(read_corpus(generate_corpus(300).records).rows)
    [phrases], keys = sentences.fetch_phrases(np.arange(300)).workers, sentences.pair_keys
    is_first_pair = keys == keys[0]

    def compute_scores(targets):
        examples = Examples(np.arange(300), sentences.labels, targets, np.ones(300))
        return fit_text_model(
            sentences.fetch_phrases, keys, examples, 0, shared=True, learning_rate=0.3, epochs=2
        ).score_phrases(phrases, keys, sentences.labels)

    before, after = compute_scores(np.ones(300)), compute_scores(1.0 - is_first_pair)
    assert (before[is_first_pair] == after[is_first_pair]).all()
    assert (before != after).any()


def test_too_many_examples_are_subsampled_in_the_largest_relations():
    relations = np.repeat([1, 2, 3], [50, 4000, 9000])
    examples = Examples(np.arange(len(relations)), relations, relations / 3, np.ones(len(relations)))
    sample = examples.subsample(4050, seed=0)
    assert np.bincount(sample.relations)[1:].tolist() == [50, approx(2000, rel=0.1), approx(2000, rel=0.1)]
    assert (relations[sample.rows] / 3 == sample.targets).all()
