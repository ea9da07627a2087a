"""The server's requests and responses, their limits, and its OpenAPI description."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.json_schema import models_json_schema

from dask_ecoc.settings.limits import DEFAULT_TOP
from dask_ecoc.version import RELEASE

MAX_BODY_BYTES = 10_000_000
MAX_INSTANCES = 1000
MAX_LABELS = 100  # of each instance

_Label = str | int | bool
_Instance = str | list[float | None] | dict[str, Any]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    instances: list[_Instance] = Field(
        max_length=MAX_INSTANCES, description="Texts, vectors, or objects of the model's columns, all in one form."
    )
    top: int = Field(default=DEFAULT_TOP, ge=1, le=MAX_LABELS, description="Labels for each instance.")
    target_precision: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None, description="Adds `accepted` and `answer`, so that this share of the answers is right."
    )


class Prediction(BaseModel):
    labels: list[_Label] = Field(description="Best first.")
    probabilities: list[float]
    accepted: bool = Field(default=False, description="Only with a target precision.")
    answer: _Label | None = Field(default=None, description="Likewise: the accepted label, an ancestor, or null.")


class Answer(BaseModel):
    version: int | None = Field(description="Of the store, or null for a model folder.")
    predictions: list[Prediction]
    note: str | None = Field(default=None, description="Only if the target precision cannot be met or judged: why.")


class Health(BaseModel):
    status: str
    version: int | None
    trouble: str | None = Field(description="Why a newer model cannot be read. The loaded one goes on serving.")


class Refusal(BaseModel):
    error: str


def cause_of(error: ValidationError) -> str:
    """Word the first fault of a request."""
    first = error.errors(include_input=False)[0]
    match first["loc"]:
        case ("instances", int(number), *_):
            return f"instances[{number}] must be a text, a list of numbers or an object of columns"
        case (name, *_):
            return f"{str(name)[:60]}: {first['msg']}"
    return f'{first["msg"]}; the body must be like {{"instances": ["some text"]}}'


def openapi() -> dict[str, Any]:
    kinds: list[type[BaseModel]] = [Question, Answer, Health, Refusal]
    _, schemas = models_json_schema(
        [(kind, "validation") for kind in kinds], ref_template="#/components/schemas/{model}"
    )

    def body(kind: type[BaseModel], description: str) -> dict[str, Any]:
        schema = {"$ref": f"#/components/schemas/{kind.__name__}"}
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    predict = {
        "summary": "The likeliest labels of each instance",
        "requestBody": body(Question, "The instances.") | {"required": True},
        "responses": {
            "200": body(Answer, "A prediction for each instance, in order."),
            "400": body(Refusal, "The request is malformed, or does not suit the model."),
            "413": body(Refusal, f"The body is over {MAX_BODY_BYTES:,} bytes."),
        },
    }
    metrics = {"200": {"description": "Prometheus's text format.", "content": {"text/plain": {}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "dask-ecoc", "version": RELEASE},
        "paths": {
            "/predict": {"post": predict},
            "/health": {
                "get": {"summary": "Which version is served", "responses": {"200": body(Health, "It serves.")}}
            },
            "/metrics": {"get": {"summary": "Counts and times of requests", "responses": metrics}},
        },
        "components": {"schemas": schemas["$defs"]},
    }
