"""Answer an input of any size with a saved model. Each task reads a piece of the input, and writes only its answers."""

import re
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.bundles import group_sources, read_bundle
from dask_ecoc.dataset.inputs import check_accounts, note_missing
from dask_ecoc.dataset.parse import Account, plan_source, regrouped
from dask_ecoc.dataset.row_files import missing_numbers
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.jobs.prediction_files import Destination, common_schema, read_predictions, write_predictions
from dask_ecoc.jobs.saved_model import SavedModel, model_parts
from dask_ecoc.model.folder import read_track_record
from dask_ecoc.model.ranking import Answers, Request
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.track_record import STEPS, Drift, counts_by_step
from dask_ecoc.readers.arrow_types import is_list
from dask_ecoc.readers.formats import detect_format, read_rows
from dask_ecoc.readers.pipe import Pipe
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.rows import KEPT, TYPED_ID
from dask_ecoc.readers.sources import Source, at_hand, is_web
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_mappable_table, read_fields
from dask_ecoc.storage.work import Work, stage, task_folder

Piece: TypeAlias = Block | Source | list[Source]  # or a file on a web server, or a bundle of small files

_BLOCK_BYTES = 1 << 22
_EMBEDDED_BLOCK_BYTES = 1 << 17  # an encoder is far slower
_PIPED_BYTES = 1 << 19  # at a time, for each thread
_LEAST_SHARE_BYTES = 1 << 15
_ANSWERS_A_FILE = 1 << 19  # bounds memory, whatever `top` and the labels' length
_OWN_NAMES = re.compile(r"id|accepted|answer(_name)?|labels|names|probabilities|(label|name|probability)_\d+")


@dataclass(frozen=True)
class Share:
    """How idle hands join in a piece. Several workers each read it, which costs little, and answer some of its rows."""

    number: int
    among: int
    threads: int


@dataclass
class Predicted:
    files: list[list[File]] = field(default_factory=list)  # by table that was read: `id`, kept columns, the answers
    schemas: list[str] = field(default_factory=list)  # theirs, in hexadecimal
    longest: int = 1  # of the lists
    counts: Counter[str] = field(default_factory=Counter)  # "rows", and how many of them or of their values are odd
    by_step: Counter[int] = field(default_factory=Counter)  # first answers, by their probability
    accounts: list[Account] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # of the first rows, if they are to be shown


@dataclass(frozen=True)
class Results:
    """One result for each row, in order, in the work folder."""

    by_piece: list[list[File]]
    top: int
    schema: str
    texts: list[str]

    @property
    def files(self) -> list[File]:
        return [file for files in self.by_piece for file in files]

    def tables(self) -> Iterator[pa.Table]:
        return read_predictions(self.files, self.schema)


class Prediction:
    """One run of a model over an input, which keeps count of what it has answered."""

    def __init__(self, runner: Runner, model: SavedModel, options: ReadOptions, request: Request) -> None:
        self._runner = runner
        self._model = model
        self._options = options
        self._request = replace(request, allowed=None)  # which is as long as the classes, and so goes in a file
        self._allowed = Work(f"{runner.work}/request").write_fields(allowed=request.allowed)
        self._record = read_track_record(model.url)
        self._block_bytes = _EMBEDDED_BLOCK_BYTES if model.embeds else _BLOCK_BYTES
        self._by_step: Counter[int] = Counter()
        self._has_drifted = False
        self.counts: Counter[str] = Counter()

    def of_files(self, sources: Sequence[Source], shown: int = 0) -> Results:
        """Answer all rows, and give the texts of the first `shown`."""
        runner, groups = self._runner, group_sources(sources)

        def cut(group: list[Source]) -> Sequence[Piece]:
            if len(group) > 1:
                return [group]
            return (
                group
                if is_web(group[0].path)
                else runner.submit(plan_source, group[0], self._options, self._block_bytes)
            )

        results = self._answer(sources, list(chain.from_iterable(runner.result(list(map(cut, groups))))), shown)
        note_missing(runner, self.counts["missing"], self.counts["rows"])
        return results

    def of_pipe(self, pipe: Pipe) -> Iterator[Results]:
        """Answer each block as it comes. Its results last until the next ones are asked for."""
        work = Work(task_folder(self._runner.work, "parse", uuid.uuid4().hex))
        size = min(self._block_bytes, _PIPED_BYTES) * self._runner.width
        for block in pipe.blocks(size, keep=lambda content: work.write_pieces([[content]])[0]):
            yield self._answer([block.source], [block])
            self._runner.forget()
        note_missing(self._runner, self.counts["missing"], self.counts["rows"])

    def summary(self) -> dict[str, Any]:
        """Shares are of the rows. Without a target or a least probability, nothing is accepted or refused."""
        counts, request = self.counts, self._request
        rows = counts["rows"]
        accepted = counts["accepted"] if request.policy else rows - counts["unanswered"]
        share = accepted / rows if request.policy or request.min_probability else None
        return {"rows": rows, "skipped_rows": counts["skipped_rows"], "accepted": share, **self.drift._asdict()}

    @property
    def drift(self) -> Drift:
        return Drift.of(np.array([self._by_step[step] for step in range(STEPS)]), self._record)

    def _answer(self, sources: Sequence[Source], pieces: list[Piece], shown: int = 0) -> Results:
        runner, how = self._runner, (self._model, self._options, self._request, self._allowed, shown)
        tasks = [
            [runner.submit(predict_piece, piece, share, *how) for share in shares]
            for piece, shares in zip(pieces, _shares(runner, pieces))
        ]
        try:
            done = runner.conclude(tasks)
        except InputError:
            for task in tasks:  # so that the input's first fault is reported, and not the first that was met
                runner.result(task)
            raise
        accounts = [account for shares in done for account in shares[0].accounts]
        self.counts["skipped_rows"] += check_accounts(runner, sources, accounts, self._options)
        every = list(chain.from_iterable(done))
        for each in every:
            self.counts.update(each.counts)
            self._by_step.update(each.by_step)
        if not self._has_drifted and (drift := self.drift).drifted:
            self._has_drifted = True
            runner.note(
                f"the rows have drifted from those of training: the model's confidence is {drift.confidence:.0%}, "
                f"against {drift.usual_confidence:.0%} as a rule; check the input, or label some and train again"
            )
        by_piece = [[*chain(*chain(*zip(*(each.files for each in shares))))] for shares in done]
        top = max(each.longest for each in every) if self._request.all_likely else self._request.top
        schemas = [schema for each in every for schema in each.schemas]
        texts = [text for shares in done for text in shares[0].texts][:shown]
        return Results(list(filter(None, by_piece)), top, common_schema(schemas), texts)


def save(runner: Runner, results: Results, out: Destination) -> None:
    """Have the workers write the results."""
    outputs = {out.url: results.files}
    if out.is_folder:
        outputs = {out.part(number): files for number, files in enumerate(results.by_piece)}
    how = results.top, results.schema
    runner.result([runner.submit(save_predictions, files, name, *how) for name, files in outputs.items()])


def _shares(runner: Runner, pieces: list[Piece]) -> Iterator[list[Share]]:
    width = runner.width
    hands = min(-(-2 * width // len(pieces)), width)  # enough for two turns, since pieces differ in size
    for piece in pieces:
        if runner.client and isinstance(piece, Block):
            count = min(hands, piece.source.size // _LEAST_SHARE_BYTES + 1)
            yield [Share(number, count, threads=1) for number in range(count)]
        else:
            yield [Share(0, 1, threads=1 if runner.client else hands)]


@stage("decode")
def predict_piece(
    work: Work,
    piece: Piece,
    share: Share,
    model: SavedModel,
    options: ReadOptions,
    request: Request,
    allowed: File,
    shown: int,
) -> Predicted:
    parts, done = model_parts(model), Predicted()
    request = replace(request, **read_fields(allowed))
    step = _ANSWERS_A_FILE // request.top
    for table in regrouped(_read(piece, options, done.accounts)):
        start, stop = (len(table) * edge // share.among for edge in (share.number, share.number + 1))
        done.files.append([])
        done.texts += table["text"][: shown - len(done.texts)].to_pylist() if "text" in table.column_names else []
        for rows in (table[first : min(first + step, stop)].combine_chunks() for first in range(start, stop, step)):
            answers = request.answers(parts, rows, share.threads)
            result = pa.table(_carried(rows, table["id"].null_count < len(table)) | _columns(answers, parts, request))
            done.files[-1] += work.write_pieces([pack_mappable_table(result)])
            done.schemas = [*dict.fromkeys([*done.schemas, result.schema.serialize().hex().decode()])]
            _count(done, rows, answers)
    return done


def _read(piece: Piece, options: ReadOptions, accounts: list[Account]) -> Iterator[pa.Table]:
    """Yield a piece's rows, and add an account of each of its files to `accounts`."""
    if isinstance(piece, list):
        yield from read_bundle(piece, options, False, accounts)
        return
    source = piece.source if isinstance(piece, Block) else piece
    with at_hand(source) as copy:
        block = piece if isinstance(piece, Block) else Block(copy, detect_format(copy, options))
        reading, layout = Reading(block, options, labelled=False), None
        for table in read_rows(reading):
            layout = Layout.of(table)
            yield table
    accounts.append(Account(source.name, reading.rows, layout, reading.report))


def _count(done: Predicted, rows: pa.Table, answers: Answers) -> None:
    done.longest = max(done.longest, int(answers.is_given.sum(axis=1).max()))
    by_step = counts_by_step(answers.firsts)
    done.by_step.update({step: int(by_step[step]) for step in np.flatnonzero(by_step).tolist()})
    done.counts.update(
        rows=len(rows),
        missing=missing_numbers(rows),
        unanswered=int(np.count_nonzero(~answers.is_given[:, 0])),
        unseen_features=0 if "text" in rows.column_names else answers.ranking.unseen_features,  # the rule in text
        wild_numbers=answers.ranking.wild_numbers,
    )
    if answers.accepted is not None:
        done.counts.update(accepted=int(answers.accepted.sum()), answered=len(rows) - answers.chosen.null_count)


def _carried(rows: pa.Table, has_ids: bool) -> dict[str, pa.ChunkedArray]:
    """Give the id and the kept columns. One that has the name of a result's own column gets a prefix."""
    kept = {name.removeprefix(KEPT): rows[name] for name in rows.column_names if name.startswith(KEPT)}
    ids = rows[TYPED_ID if TYPED_ID in rows.column_names else "id"]
    if "id" in kept and kept["id"].equals(ids):
        del kept["id"]
    carried = {"id": ids if has_ids else pa.nulls(len(rows))}
    for name, column in kept.items():
        free = name
        while _OWN_NAMES.fullmatch(free) or free in carried or (free != name and free in kept):
            free = f"input_{free}"
        carried[free] = column.cast(pa.list_(column.type.value_type)) if is_list(column.type) else column
    return carried


def _columns(answers: Answers, parts: ModelParts, request: Request) -> dict[str, Any]:
    """Give any decision, and then the lists."""
    columns: dict[str, Any] = {} if answers.accepted is None else {"accepted": answers.accepted}
    if columns and parts.ancestors is not None:
        columns["answer"] = answers.chosen
        if request.names:
            columns["answer_name"] = parts.names_of(answers.chosen)
    starts = np.r_[0, np.cumsum(answers.is_given.sum(axis=1))].astype(np.int32)
    listed, probabilities = (each[answers.is_given] for each in answers.ranking[:2])
    named = {"names": parts.class_names.take(listed)} if request.names else {}
    items = {"labels": parts.classes.labels.take(listed), **named, "probabilities": probabilities}
    return columns | {name: pa.ListArray.from_arrays(starts, each) for name, each in items.items()}


@stage("write")
def save_predictions(work: Work, parts: list[File], url: str, top: int, schema: str) -> None:
    write_predictions(parts, url, top, schema)
