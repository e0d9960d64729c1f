import gzip

import numpy as np
import pytest

from prrl.extractor.config import ClassifierConfig
from prrl.extractor.model import Classifier, ModelSpec
from prrl.extractor.vector_files import read_vectors
from prrl.utils.errors import InputError
from tests.extractor.samples import build_corpus

VECTORS = {"The": [1, 2, 3], "the": [0, 0, 0], "café": [4, 5, 6], "rare": [7, 8, 9], "requested": [1, 0, -1]}
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items())
BINARY = b"5 3\n" + b"".join(
    w.encode() + b" " + np.array(v, "<f4").tobytes() + b"\n" for w, v in VECTORS.items()
)
FILES = {
    "glove.txt": GLOVE.encode(),
    "glove.txt.gz": gzip.compress(GLOVE.encode()),
    "windows.txt": GLOVE.replace("\n", " \r\n").encode("utf-8-sig"),
    "spaced word.txt": (GLOVE + ". . . 1 1 1\n").encode(),
    "word2vec.vec": f"5 3\n{GLOVE}".encode(),
    "word2vec.bin": BINARY,
    "word2vec.bin.gz": gzip.compress(BINARY),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_returns_the_first_and_the_requested_words(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    actual = {
        word: vector.tolist() for word, vector in read_vectors(tmp_path / name, {"requested"}, 3).items()
    }
    assert actual == {"the": [1, 2, 3], "café": [4, 5, 6], "requested": [1, 0, -1]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"a 1 2\nb 1\n", "line 2: .* expected 2 numbers"),
        ("v.txt", b"a 1 2\nb 1 nan\n", "line 2: this is not a word and its vector"),
        ("v.txt", b"Dear reader,\n", "line 1: this is not a word and its vector"),
        ("v.txt", b"", "no word vectors"),
        ("v.bin", BINARY[:-5], "word 5: the file is truncated"),
        ("v.bin", GLOVE.encode(), "not word2vec's binary format"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / name, set(), 10)


def build_encoder(text, **settings):
    rows = build_corpus(*[(text, "x", "y", "r")] * 2).rows
    return Classifier(ModelSpec.from_rows(rows, ClassifierConfig(context=20, **settings))).encoder


def embed_text(encoder, text):
    """Return the embeddings of the tokens between the entities x and y."""
    return (
        encoder.embed_tokens(encoder.prepare(build_corpus((f"x {text} y", "x", "y", "r")).rows))[1:-1]
        .detach()
        .numpy()
    )


def test_a_file_sets_the_size_and_covers_words_that_training_lacks(tmp_path):
    (tmp_path / "v.txt").write_text(GLOVE)
    the, rare = embed_text(build_encoder("x the y", word_vectors=str(tmp_path / "v.txt")), "the rare")
    assert np.concatenate([the, rare]) / the[0] == pytest.approx([1, 2, 3, 7, 8, 9])


def test_unknown_words_are_split_into_subwords(tiny_bert):
    encoder = build_encoder("x 北 京 y", word_vectors=tiny_bert, word_size=8)
    born, *letters = embed_text(encoder, "born qzz")
    assert born.shape == (8,)
    assert len(letters) == 3 and (letters[1] == letters[2]).all() and (letters[0] != letters[1]).all()
    # Both characters are in the corpus's vocabulary, but not in the model's.
    assert (embed_text(encoder, "北") != embed_text(encoder, "京")).all()


@pytest.mark.parametrize(
    ("source", "message"), [("glove.txt", "no such file"), ("nobody/nothing", "pass --word-vectors")]
)
def test_error_names_missing_vectors(source, message):
    with pytest.raises(InputError, match=f"{source}: .*{message}"):
        build_encoder("x y", word_vectors=source)
