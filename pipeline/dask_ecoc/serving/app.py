"""The routes, and running them on uvicorn."""

import asyncio
import codecs
import gc
import socket
import time
from collections.abc import Callable

import prometheus_client
import uvicorn
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.serving.answering import Answerer
from dask_ecoc.serving.following import Follower
from dask_ecoc.serving.messages import MAX_BODY_BYTES, Question, cause_of, openapi

_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_SHUTDOWN_SECONDS = 5


class _Metrics:
    def __init__(self, follower: Follower) -> None:
        self.registry = registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=registry)
        requests = prometheus_client.Counter("ecoc_requests", "Requests to /predict.", ["status"], registry=registry)
        self.requests = {status: requests.labels(status) for status in (200, 400, 413, 500, 503)}
        self.rows = prometheus_client.Counter("ecoc_rows", "Instances answered.", registry=registry)
        self.seconds = prometheus_client.Histogram(
            "ecoc_request_seconds", "Time taken by requests to /predict.", buckets=_SECONDS, registry=registry
        )
        version = prometheus_client.Gauge("ecoc_model_version", "Of the store; 0 for a folder.", registry=registry)
        version.set_function(lambda: follower.model.version or 0)
        trouble = prometheus_client.Gauge("ecoc_model_trouble", "1 if the model cannot be read.", registry=registry)
        trouble.set_function(lambda: bool(follower.trouble))


def make_app(follower: Follower) -> Starlette:
    answerer = Answerer(follower)
    metrics = _Metrics(follower)

    async def predict(request: Request) -> Response:
        start = time.perf_counter()
        status = 500
        try:
            body = await _body(request)
            question = Question.model_validate_json(body)
            response = _json(await answerer.answer(question, len(body)))
            metrics.rows.inc(len(question.instances))
            status = 200
        except (ValidationError, InputError, HTTPException) as error:
            status = error.status_code if isinstance(error, HTTPException) else 400
            response = _json({"error": _cause(error)}, status)
        except asyncio.CancelledError:  # its time to finish has run out
            status = 503
            response = _json({"error": "the server is stopping"}, status)
        finally:
            metrics.requests[status].inc()
            metrics.seconds.observe(time.perf_counter() - start)
        return response

    async def health(_: Request) -> Response:
        return _json({"status": "ok", "version": follower.model.version, "trouble": follower.trouble})

    async def show_metrics(_: Request) -> Response:
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    async def describe(_: Request) -> Response:
        return _json(openapi())

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        routes = "the routes are POST /predict, and GET /health, /metrics and /openapi.json"
        response = _json({"error": f"{error.detail}; {routes}"}, error.status_code)
        response.headers.update(error.headers or {})
        return response

    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/health", health),
        Route("/metrics", show_metrics),
        Route("/openapi.json", describe),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse})


def serve(path: str, host: str, port: int, announce: Callable[[Follower, str], None]) -> None:
    """Serve until interrupted. `announce` is given the address once requests can be made."""
    follower = Follower(path)
    is_six = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_six else socket.AF_INET)
    except (OSError, UnicodeError, TypeError) as error:
        raise EcocError(f"cannot listen on {host}, port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    config = uvicorn.Config(
        make_app(follower), log_level="warning", access_log=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    gc.freeze()  # or every full collection would search all that was imported
    follower.start()
    with listener:
        announce(follower, f"http://{f'[{host}]' if is_six else host}:{listener.getsockname()[1]}")
        try:
            uvicorn.Server(config).run([listener])
        finally:
            follower.stop()


async def _body(request: Request) -> bytes:
    """Read the body, unless it is said to be too large or proves so."""
    size = int(dict(request.scope["headers"]).get(b"content-length", 0))
    body = bytearray()
    while max(size, len(body)) <= MAX_BODY_BYTES:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise InputError("the body was cut short")
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return bytes(body).removeprefix(codecs.BOM_UTF8)
    raise HTTPException(413, f"the body is above the limit of {MAX_BODY_BYTES:,} bytes")


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return cause_of(error)
    return error.detail if isinstance(error, HTTPException) else str(error)


def _json(content: object, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")
