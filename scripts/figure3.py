"""Draws Figure 3 of the PR-REINFORCE paper from a local copy of the NYT corpus (Riedel et al. 2010).

It shows the precision-recall curves of BGRU+2ATT trained on all rows, on REINFORCE's selection and on
PR-REINFORCE's. The paper does not specify two things, which are options here: the source of its word vectors,
and whether test pairs that also occur in training count.
"""

import argparse
from pathlib import Path

import prrl
from prrl.corpus.read import read_corpus
from prrl.distributed.session import open_runtime
from prrl.extractor.evaluation import evaluate_classifier
from prrl.extractor.fitting import fit_classifier
from prrl.io.output import stage_output_file
from prrl.report.plots import draw_line_plot
from prrl.selector.classifier_training import build_train_config
from prrl.selector.config import CleanConfig
from prrl.utils.pretrained import DEFAULT_WORD_VECTORS

PAPER_SENTENCES = 522_611


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("patterns", type=Path, help="a patterns file, such as ReHession's (Liu et al. 2017)")
    parser.add_argument("-o", "--output", type=Path, default=Path("figure3.png"))
    parser.add_argument("--word-vectors", default=DEFAULT_WORD_VECTORS)
    parser.add_argument("--keep-shared-pairs", action="store_true")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    with stage_output_file(arguments.output) as file:
        corpus, test = read_corpus(arguments.train), read_corpus(arguments.test)
        settings = {"classifier": {"word_vectors": arguments.word_vectors}, "seed": arguments.seed}
        with open_runtime(arguments.workers) as runtime:
            config = build_train_config(CleanConfig.load(method="paper", **settings))
            models = {"BGRU+2ATT": fit_classifier(runtime, corpus.rows.filter(corpus.usable), config).model}
        for name, method, patterns in (
            ("REINFORCE", "reinforce", None),
            ("PR-REINFORCE", "paper", arguments.patterns),
        ):
            run = prrl.clean(corpus, method=method, patterns=patterns, workers=arguments.workers, **settings)
            print(f"{name} keeps {run.verdicts['keep'].to_numpy().mean():.1%} of the rows")
            models[name] = run.model.classifier

        curves = {}
        for name, model in models.items():
            metrics = evaluate_classifier(model, test, keep_shared_pairs=arguments.keep_shared_pairs)
            curve, label = metrics.curve.downsample(), f"{name}, AUC {metrics.auc:.3f}"
            curves[label] = curve.recall, curve.precision
            print(label)
        figure = draw_line_plot(curves, "recall", "precision")
        if len(corpus) < 0.9 * PAPER_SENTENCES:
            title = f"A sample of {len(corpus):,} sentences: not comparable with the paper"
            figure.suptitle(title, fontsize="medium")
        figure.savefig(file, dpi=200)


if __name__ == "__main__":
    main()
