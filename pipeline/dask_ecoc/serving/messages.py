"""The server's requests and responses, their limits, and its OpenAPI description."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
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
    names: bool = Field(default=False, description="Adds `names`, from the class file of training.")
    among: list[_Label] | None = Field(default=None, description="Give only these labels.")
    without: list[_Label] | None = Field(default=None, description="Never give these labels.")
    min_probability: float = Field(default=0, ge=0, le=1, description="Leaves less certain answers out.")
    target_precision: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None, description="Adds `accepted` and `answer`, so that this share of the answers is right."
    )


class Prediction(BaseModel):
    labels: list[_Label] = Field(description="Best first.")
    probabilities: list[float]
    names: list[str | None] = Field(default=[], description="Only if they are asked for.")
    accepted: bool = Field(default=False, description="Only with a target precision.")
    answer: _Label | None = Field(default=None, description="Likewise: the accepted label, an ancestor, or null.")
    answer_name: str | None = Field(default=None, description="Only with both.")


class Answer(BaseModel):
    version: int | None = Field(description="Of the store, or null for a model folder.")
    predictions: list[Prediction]
    note: str | None = Field(default=None, description="Why no row is accepted, or a listed label is unknown.")


class Health(BaseModel):
    status: str = Field(description="`ok`, or `waiting` until there is a model.")
    version: int | None
    trouble: str | None = Field(description="Why a model cannot be read. One that is loaded goes on serving.")


class Refusal(BaseModel):
    error: str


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
            "408": body(Refusal, "The body came too slowly."),
            "413": body(Refusal, f"The body is over {MAX_BODY_BYTES:,} bytes."),
            "503": body(Refusal, "The server has no model yet, is busy, or is stopping."),
        },
    }
    health = {"200": body(Health, "It serves."), "503": body(Health, "It has no model yet.")}
    live = {"200": body(Health, "It runs, with a model or without.")}
    metrics = {"200": {"description": "Prometheus's text format.", "content": {"text/plain": {}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "dask-ecoc", "version": RELEASE},
        "paths": {
            "/predict": {"post": predict},
            "/health": {"get": {"summary": "Whether it is ready, and with which version", "responses": health}},
            "/live": {"get": {"summary": "Whether it runs", "responses": live}},
            "/metrics": {"get": {"summary": "Counts and times of requests", "responses": metrics}},
        },
        "components": {"schemas": schemas["$defs"]},
    }
