"""The `ecoc` command. Its modules import the pipeline only inside their commands, so that `--help` is quick."""

import os
import sys
from typing import Any

import click

from dask_ecoc import __version__
from dask_ecoc.cli import advise, demo, inspect, predict, report, run, train
from dask_ecoc.errors import EcocError

_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(_INTERRUPTED)
        except BrokenPipeError:
            raise
        except (EcocError, OSError) as error:
            if os.environ.get("ECOC_DEBUG"):
                raise
            click.echo(f"error: {error}", err=True)
            sys.exit(error.exit_code if isinstance(error, EcocError) else 1)


@click.group(
    "ecoc",
    cls=_Commands,
    commands=[
        demo.demo,
        train.train,
        predict.predict,
        predict.evaluate,
        inspect.inspect,
        report.report,
        advise.advise,
        run.run,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(__version__, prog_name="dask-ecoc")
def main() -> None:
    """Classification with 1,000 to 1,000,000 classes.

    An INPUT is a file, folder, glob or fsspec URL. Results go to standard output, and progress to standard error.
    """
