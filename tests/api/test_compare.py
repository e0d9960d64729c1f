import pandas as pd

import prrl
from prrl.datasets.relations import PATTERNS, generate_corpus


def test_methods_are_ranked_as_the_truth_says_and_shared_pairs_are_left_out(tmp_path):
    generated = generate_corpus(1000)
    result = prrl.compare(
        generated.records,
        tmp_path,
        test=[generate_corpus(200, seed=1).records, generated.records[:7]],
        judged=dict(zip(generated.records["id"].to_pylist(), generated.correct, strict=True)),
        patterns=PATTERNS.splitlines(),
        seeds=2,
        judge=False,
        classifier={"hidden_size": 8, "epochs": 1},
        policy={"episodes": 6},
    )
    accuracy = result.table["accuracy", "mean"]
    assert accuracy["keep all"] == generated.correct[generated.records["relation"].to_numpy() != "NA"].mean()
    assert result.table["null_accuracy", "mean"]["best"] == result.table["null_kept", "mean"]["best"] > 0.97
    assert accuracy["best"] > 0.95 > accuracy["top 1 per bag"] > accuracy["random at equal size"]
    assert result.table["kept", "mean"]["random at equal size"] == result.table["kept", "mean"]["best"]
    assert result.table["auroc", "std"]["random at equal size"] > 0
    assert result.notes == ["Left out 7 test rows whose entity pairs are in the training data."]
    assert list(pd.read_csv(tmp_path / "table.csv").method) == list(accuracy.index)
    assert (tmp_path / "report.html").read_text().count("<img") == 4
