"""The `ecoc` command. Its modules import the pipeline only inside their commands, so that `--help` is quick."""

import logging
import os
import signal
import sys
import threading
from typing import Any

import click

from dask_ecoc.cli import advise, audit, evaluate, inspect, predict, run, serve, train
from dask_ecoc.cli.inputs import rewording
from dask_ecoc.errors import EcocError, is_storage_failure
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.version import __version__

_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():  # what stops a job should have it clean up
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it repeats each broken connection, with a traceback
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(_INTERRUPTED)
        except BrokenPipeError:
            raise
        except Exception as error:
            if os.environ.get("ECOC_DEBUG") or not (isinstance(error, EcocError) or is_storage_failure(error)):
                raise
            click.echo(rewording()(redacted(f"error: {error}")), err=True)
            sys.exit(error.exit_code if isinstance(error, EcocError) else 1)


@click.group(
    "ecoc",
    cls=_Commands,
    commands=[
        train.demo,
        train.train,
        predict.predict,
        evaluate.evaluate,
        inspect.explain,
        audit.audit,
        serve.serve,
        inspect.inspect,
        evaluate.report,
        advise.advise,
        run.run,
        run.versions,
        run.promote,
        run.rollback,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(__version__, prog_name="dask-ecoc")
def main() -> None:
    """Classification with 1,000 to millions of classes.

    An INPUT is a file, folder, glob or fsspec URL, or - for standard input.
    Results go to standard output, and progress to standard error.
    """
