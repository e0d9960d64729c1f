"""`prrl demo`."""

from pathlib import Path

from prrl.cli.clean import print_clean_summary
from prrl.cli.content import print_learn_summary
from prrl.cli.options import OutputDirectory, Overwrite, Seed, Workers
from prrl.cli.terminal import print_line


def demo(
    output: OutputDirectory = Path("prrl-demo"),
    overwrite: Overwrite = False,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Run both pipelines on generated data, with no download."""
    from prrl.api import demo as api

    result = api.demo(output, seed=seed or 0, workers=workers, overwrite=overwrite)
    print_line("1. Which sentences state which facts? (generated data)\n", "bold")
    print_clean_summary(result.cleaning, output / api.CLEAN_DIRECTORY)
    print_line(
        "Against the generator's truth: accuracy {accuracy:.3f}, noise F1 {noise_f1:.3f}.".format_map(
            result.quality
        )
    )
    print_line("\n2. Which facts are worth saying? (generated data)\n", "bold")
    print_learn_summary(result.content)
