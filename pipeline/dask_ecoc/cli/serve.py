"""`ecoc serve`."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from dask_ecoc.errors import InputError, how_to_install

if TYPE_CHECKING:
    from dask_ecoc.serving.following import Follower

_EXTRA = ("prometheus_client", "starlette", "uvicorn")


@click.command()
@click.argument("model", metavar="MODEL_OR_STORE")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free one.")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Address to listen on. Whoever reaches it can use the model."
)
def serve(model: str, port: int, host: str) -> None:
    """Answer POST /predict over HTTP, following a store's current version. There is no authentication."""
    try:
        from dask_ecoc.serving import app
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        raise InputError(f"serving needs an extra: {how_to_install('serve')}") from error
    if not host.strip():  # which would mean every address
        raise InputError("--host is empty; give an address, such as 127.0.0.1 or 0.0.0.0")

    def announce(follower: "Follower", address: str) -> None:
        served = f"version {follower.version}" if follower.version else "the model"
        click.echo(f"serving {served} at {address}" if follower.model else f"waiting for a model, at {address}")

    log = logging.getLogger("dask_ecoc.serve")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    with suppress(KeyboardInterrupt):  # that is how a server ends
        app.serve(model, host, port, announce)
