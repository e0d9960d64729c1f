"""The `prrl` command. Commands import what they run, so that `--help` is quick."""

import gc
import io
import logging
import sys
from importlib import metadata
from typing import Annotated

import typer

from prrl.cli.align import align
from prrl.cli.audit import audit
from prrl.cli.check import check
from prrl.cli.clean import clean
from prrl.cli.compare import compare
from prrl.cli.content import app as content
from prrl.cli.demo import demo
from prrl.cli.evaluate import evaluate
from prrl.cli.predict import predict
from prrl.cli.review import review
from prrl.cli.terminal import WarningHandler, print_error
from prrl.cli.train import train
from prrl.cli.tune import tune
from prrl.utils.errors import PrrlError

_GC_THRESHOLD = 50_000

app = typer.Typer(
    help="Learn from a knowledge base paired with text, with no hand labelling.",
    epilog="New here? Run `prrl demo`, which also leaves sample inputs for the other commands.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(align)
app.command()(check)
app.command()(clean)
app.command()(review)
app.command()(audit)
app.command()(compare)
app.command()(train)
app.command()(evaluate)
app.command()(predict)
app.command()(tune)
app.add_typer(content, name="content")


def _print_version(requested: bool) -> None:
    if requested:
        print(f"prrl {metadata.version('prrl')}")
        raise typer.Exit


@app.callback()
def _configure(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    logger, handler = logging.getLogger("prrl"), WarningHandler(logging.WARNING)
    logger.addHandler(handler)
    context.call_on_close(lambda: logger.removeHandler(handler))


def main() -> None:
    # Garbage collection of the libraries' objects, during imports and at exit, can take a second.
    gc.set_threshold(_GC_THRESHOLD)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook or a caller may have replaced it
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does
    try:
        app(prog_name="prrl")
    except PrrlError as error:
        print_error(str(error))
        sys.exit(2)
    finally:
        if "triton" not in sys.modules:  # it reports frozen objects as leaks
            gc.freeze()
