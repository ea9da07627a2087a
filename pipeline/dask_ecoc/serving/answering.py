"""Answer requests. Small ones that arrive together share one pass through the model, which costs little more."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from dask_ecoc.api.model import Model
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.serving.messages import Question
from dask_ecoc.serving.parsing import Body

_TINY_BYTES = 2000  # of a body
_TINY_INSTANCES = 8
_QUIET_TURNS = 3
_MOST_TOGETHER = 32  # requests
_THREADS = 2  # for large requests, which bounds the memory that they take; and as many for the others
_SINGULARS = {"accepted": "accepted", "answers": "answer", "answer_names": "answer_name"}  # the rest are lists

SMALL_BYTES = 65_536
SMALL_INSTANCES = 32


class Answered(NamedTuple):
    answer: dict[str, Any]
    firsts: list[float]  # as in `Answers`


class _Waiting(NamedTuple):
    texts: list[str]
    question: Question
    future: asyncio.Future[Answered]


class Answerer:
    def __init__(self) -> None:
        self._small_threads = ThreadPoolExecutor(_THREADS)
        self._large_threads = ThreadPoolExecutor(_THREADS)
        self._waiting: dict[tuple[Any, ...], list[_Waiting]] = {}  # by the model, and the options but for `top`

    async def answer(self, model: Model, body: Body) -> Answered:
        """A few short texts are answered in the event loop, sooner than a thread could be given them."""
        loop, question = asyncio.get_running_loop(), body.question
        is_slow = model._parts.encoder or question.among is not None or question.without is not None
        if body.size > _TINY_BYTES or body.count > _TINY_INSTANCES or is_slow:
            is_small = body.size <= SMALL_BYTES and body.count <= SMALL_INSTANCES
            threads = self._small_threads if is_small else self._large_threads
            return (await loop.run_in_executor(threads, lambda: _answer(model, [(body.instances(model), question)])))[0]
        instances = body.instances(model)
        if question.top > SHORTLIST or not all(type(each) is str for each in instances):
            return _answer(model, [(instances, question)])[0]
        key = model, question.names, question.min_probability, question.target_precision
        if key not in self._waiting:
            loop.call_soon(self._gather, key, 0, 0)
        self._waiting.setdefault(key, []).append(_Waiting(instances, question, future := loop.create_future()))
        return await future

    def _gather(self, key: tuple[Any, ...], count: int, quiet_turns: int) -> None:
        """Let the event loop take further turns while they bring requests. One takes a few to be read."""
        now = len(self._waiting[key])
        quiet_turns = quiet_turns + 1 if now == count else 0
        if quiet_turns < _QUIET_TURNS and now < _MOST_TOGETHER:
            asyncio.get_running_loop().call_soon(self._gather, key, now, quiet_turns)
        elif waiting := [each for each in self._waiting.pop(key) if not each.future.cancelled()]:
            try:
                answers = _answer(key[0], [(each.texts, each.question) for each in waiting])
            except Exception as error:  # such as a model that reads no text, which fails each request alike
                for each in waiting:
                    each.future.set_exception(error)
            else:
                for each, answered in zip(waiting, answers):
                    each.future.set_result(answered)


def _answer(model: Model, asked: list[tuple[list[Any], Question]]) -> list[Answered]:
    """Answer the instances of requests whose options differ at most in `top`."""
    how, top = asked[0][1], max(question.top for _, question in asked)
    request, notes = model._request(
        top, how.names, how.min_probability, how.target_precision, None, how.among, how.without
    )
    predictor = model._predictor(request, threads=None)
    answers = predictor.answers([each for instances, _ in asked for each in instances])
    columns = {name: array.tolist() for name, array in predictor.fields(answers).items()}
    lengths, firsts = answers.is_given.sum(axis=1).tolist(), answers.firsts.tolist()
    others = {"version": model.version} | ({"note": "; ".join(notes)} if notes else {})
    answered, start = [], 0
    for instances, question in asked:
        rows = range(start, start := start + len(instances))
        predictions = [_prediction(columns, row, min(lengths[row], question.top)) for row in rows]
        answered.append(Answered(others | {"predictions": predictions}, firsts[rows.start : rows.stop]))
    return answered


def _prediction(columns: dict[str, list[Any]], row: int, length: int) -> dict[str, Any]:
    return {
        _SINGULARS.get(name, name): values[row] if name in _SINGULARS else values[row][:length]
        for name, values in columns.items()
    }
