"""The routes, and running them on uvicorn."""

import asyncio
import codecs
import gc
import resource
import socket
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

import prometheus_client
import uvicorn
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.serving.answering import SMALL_BYTES, SMALL_INSTANCES, Answerer
from dask_ecoc.serving.connections import Budget, Connection
from dask_ecoc.serving.following import Follower
from dask_ecoc.serving.messages import MAX_BODY_BYTES, openapi
from dask_ecoc.serving.metrics import Metrics
from dask_ecoc.serving.parsing import Body

_SHUTDOWN_SECONDS = 5
# Neither is a multiple of the most that a request takes, so that the largest leave room for the others.
_BYTES_AT_ONCE = 128_000_000  # of large bodies
_LABELS_AT_ONCE = 850_000  # of large answers
_ERROR_CHARACTERS = 500  # the readers may quote a whole value
_OPEN_FILES = 8192  # the connections that are kept, and a burst of new ones
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # a closed connection's buffers go only with a collection


class _Predict:
    """The route /predict. A large request has a share of the memory from before it is read until it is answered."""

    def __init__(self, follower: Follower, metrics: Metrics) -> None:
        self._follower = follower
        self._metrics = metrics
        self._answerer = Answerer()
        self._bytes = Budget(_BYTES_AT_ONCE)
        self._labels = Budget(_LABELS_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        connection: Connection = scope["state"]["connection"]
        async with AsyncExitStack() as shares:
            status = 500
            try:
                response = await self._answer(scope, receive, connection, shares)
                status = 200
            except (InputError, HTTPException) as error:
                status, cause = (
                    (400, str(error)) if isinstance(error, InputError) else (error.status_code, error.detail)
                )
                response = _json({"error": cause[:_ERROR_CHARACTERS]}, status)
            except asyncio.CancelledError:  # its time to finish has run out
                status = 503
                response = _json({"error": "the server is stopping"}, status)
            finally:
                self._metrics.requests[status].inc()
                self._metrics.seconds.observe(time.perf_counter() - start)
            with suppress(asyncio.CancelledError):
                await response(scope, receive, send)
                await connection.flow.drain()

    async def _answer(self, scope: Scope, receive: Receive, connection: Connection, shares: AsyncExitStack) -> Response:
        if not self._follower.model:
            raise HTTPException(503, f"there is no model yet: {self._follower.trouble}")
        body = Body(await self._read(scope, receive, connection, shares))
        if body.count > SMALL_INSTANCES:
            await shares.enter_async_context(self._labels.share(body.count * body.question.top, connection))
        with connection.excused():
            answer, firsts = await self._answerer.answer(model := self._follower.model, body)
        self._metrics.watch(model, firsts)
        self._metrics.rows.inc(body.count)
        return _json(answer)

    async def _read(self, scope: Scope, receive: Receive, connection: Connection, shares: AsyncExitStack) -> bytearray:
        """Read the body, unless it is said to be too large or proves so."""
        headers = dict(scope["headers"])
        size = MAX_BODY_BYTES if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
        content = bytearray()
        while max(size, len(content)) <= MAX_BODY_BYTES:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise HTTPException(408 if connection.timed_out else 400, "the body was cut short")
            was_small = len(content) <= SMALL_BYTES
            content += message.get("body", b"")
            if was_small and len(content) > SMALL_BYTES:
                await shares.enter_async_context(self._bytes.share(size, connection))
            if not message.get("more_body") and len(content) <= MAX_BODY_BYTES:
                return content[len(codecs.BOM_UTF8) :] if content.startswith(codecs.BOM_UTF8) else content
        raise HTTPException(413, f"the body is above the limit of {MAX_BODY_BYTES:,} bytes")


def make_app(follower: Follower) -> ASGIApp:
    metrics = Metrics(follower)

    def state(status: int) -> Response:
        word = "ok" if follower.model else "waiting"
        return _json({"status": word, "version": follower.version, "trouble": follower.trouble}, status)

    async def health(_: Request) -> Response:
        return state(200 if follower.model else 503)

    async def live(_: Request) -> Response:
        return state(200)

    async def show_metrics(_: Request) -> Response:
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    async def describe(_: Request) -> Response:
        return _json(openapi())

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        routes = "the routes are POST /predict, and GET /health, /live, /metrics and /openapi.json"
        response = _json({"error": f"{error.detail}; {routes}"}, error.status_code)
        response.headers.update(error.headers or {})
        return response

    routes = [
        Route("/predict", predict := _Predict(follower, metrics), methods=["POST"]),
        Route("/health", health),
        Route("/live", live),
        Route("/metrics", show_metrics),
        Route("/openapi.json", describe),
    ]
    routed = Starlette(routes=routes, exception_handlers={HTTPException: refuse})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        """Predicting words its own errors, and so is spared Starlette's layers."""
        await (predict if (scope.get("method"), scope.get("path")) == ("POST", "/predict") else routed)(
            scope, receive, send
        )

    return app


def serve(path: str, host: str, port: int, announce: Callable[[Follower, str], None]) -> None:
    """Serve until interrupted. `announce` is given the address once requests can be made."""
    follower = Follower(path)
    Body(bytearray(b'{"instances": []}'))  # loads its kernel, so that no request waits for that
    is_six = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_six else socket.AF_INET)
    except (OSError, UnicodeError, TypeError) as error:
        raise EcocError(f"cannot listen on {host}, port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    config = uvicorn.Config(
        make_app(follower),
        http=Connection,
        loop="asyncio",  # uvloop would not ask a connection how much to read
        ws="none",
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    _allow_open_files()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.freeze()  # or every full collection would search all that was imported
    follower.start()
    with listener:
        announce(follower, f"http://{f'[{host}]' if is_six else host}:{listener.getsockname()[1]}")
        try:
            uvicorn.Server(config).run([listener])
        finally:
            follower.stop()


def _allow_open_files() -> None:
    """Raise the usual limit of 1,024, at which no connection could be accepted to take a stalled one's place."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:  # no limit may be written as -1
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def _json(content: object, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")
