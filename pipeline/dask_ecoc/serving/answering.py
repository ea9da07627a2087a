"""Answer requests. Small ones that arrive together share one pass through the model, which costs little more."""

import asyncio
from functools import lru_cache
from typing import Any

from dask_ecoc.errors import InputError
from dask_ecoc.model.acceptance import Policy, checked_policy
from dask_ecoc.model.model import Model
from dask_ecoc.model.track_record import TrackRecord
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.serving.following import Follower
from dask_ecoc.serving.messages import Question

_SMALL_BYTES = 2000  # of a body
_SMALL_INSTANCES = 8
_QUIET_TURNS = 3
_MOST_TOGETHER = 32  # requests
_LARGE_AT_ONCE = 2  # which bounds the memory that requests take

Answer = dict[str, Any]


class Answerer:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._turns = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def answer(self, question: Question, body_bytes: int) -> Answer:
        """A few short texts are answered in the event loop, sooner than a thread could be given them."""
        is_small = body_bytes <= _SMALL_BYTES and len(question.instances) <= _SMALL_INSTANCES
        if not is_small or self._follower.model._parts.encoder:
            async with self._turns:
                return await asyncio.to_thread(_answer, self._follower.model, question)
        is_plain = question.top <= SHORTLIST and not question.target_precision
        if not (is_plain and all(type(each) is str for each in question.instances)):
            return _answer(self._follower.model, question)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._gather, 0, 0)
        self._waiting.append((question, future := loop.create_future()))
        return await future

    def _gather(self, count: int, quiet_turns: int) -> None:
        """Let the event loop take further turns while they bring requests. One takes a few to be read."""
        quiet_turns = quiet_turns + 1 if len(self._waiting) == count else 0
        if quiet_turns < _QUIET_TURNS and len(self._waiting) < _MOST_TOGETHER:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting), quiet_turns)
        else:
            self._answer_waiting()

    def _answer_waiting(self) -> None:
        waiting = [(question, future) for question, future in self._waiting if not future.cancelled()]
        self._waiting = []
        model = self._follower.model
        texts = [text for question, _ in waiting for text in question.instances]
        try:
            labels, probabilities = model.predict(
                texts, top=max((each.top for each, _ in waiting), default=1), threads=1
            )
        except Exception as error:  # such as a model that reads no text, which fails each request alike
            for _, future in waiting:
                future.set_exception(error)
            return
        rows = zip(labels.tolist(), probabilities.tolist())
        for question, future in waiting:
            predictions = [_prediction(*next(rows), question.top) for _ in question.instances]
            future.set_result({"version": model.version, "predictions": predictions})


def _answer(model: Model, question: Question) -> Answer:
    if len({type(each) for each in question.instances}) > 1:
        raise InputError("the instances must all be texts, all vectors, or all objects")
    top = question.top
    if not question.target_precision:
        labels, probabilities = model.predict(question.instances, top=top)
        predictions = [_prediction(*row, top) for row in zip(labels.tolist(), probabilities.tolist())]
        return {"version": model.version, "predictions": predictions}
    policy, caveat = _policy(model._parts.track_record, question.target_precision)
    decided = model._decide(model._rank(question.instances, max(top, SHORTLIST), None), top, policy)
    predictions = [
        _prediction(labels, probabilities, top) | {"accepted": accepted, "answer": answer}
        for labels, probabilities, accepted, answer in zip(*(each.tolist() for each in decided))
    ]
    return {"version": model.version, "predictions": predictions} | ({"note": caveat} if caveat else {})


@lru_cache(maxsize=16)
def _policy(record: TrackRecord | None, target: float) -> tuple[Policy, str | None]:
    return checked_policy(record, target)


def _prediction(labels: list[Any], probabilities: list[float], top: int) -> dict[str, Any]:
    return {"labels": labels[:top], "probabilities": probabilities[:top]}
