"""Embed: give parsed rows the encoder's vector of their text.

Texts are dealt into buckets by their hashes, so each distinct one is embedded once, whatever its parts. A bucket's
vectors are kept in a table, where later inputs and later runs look a text up before they embed it.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import ceil
from typing import Self

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.dataset.shuffle import split_by, transposed
from dask_ecoc.encoders.encoder import Encoder, with_embeddings
from dask_ecoc.encoders.opening import open_encoder
from dask_ecoc.errors import DamagedFileError
from dask_ecoc.features.keys import hashes
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.kinds import load_as
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, pack_mappable_table, read_fields, read_table
from dask_ecoc.storage.work import Work, stage, task_folder, task_key

VectorTables = list[list[File]]  # by input, then by bucket

_BUCKET_ROWS = 1024  # a few seconds' work
_MOST_BUCKETS = 256
_ENCODER_COPIES = 4  # its file, the library's copy, and what that is converted to


@dataclass(frozen=True)
class Embedded:
    table: File  # `keys`, ascending, and their `vectors`
    fresh: int  # texts that no earlier table had


@dataclass
class Embedder:
    """Embeds the inputs of one run."""

    runner: Runner
    encoder: File
    earlier: VectorTables = field(default_factory=list)  # of other runs
    made: VectorTables = field(default_factory=list)  # they have every text of the inputs so far
    new: VectorTables = field(default_factory=list)  # those of `made` that add to `earlier`

    @classmethod
    def open(cls, runner: Runner, name: str, earlier: VectorTables) -> Self:
        """Read the model here, and put it in the work folder, so that workers need neither its folder nor the hub."""
        encoder, notes = open_encoder(name)
        for note in notes:
            runner.note(note)
        key = task_key(runner.work, _store_encoder, [encoder.identity])
        file, _ = Work(task_folder(runner.work, "embed", key)).run(_store_encoder, [encoder])
        return cls(runner, file, earlier)

    @property
    def width(self) -> int:
        return int(read_fields(self.encoder)["width"])

    def need(self, rows: int) -> Need:
        """Estimate the memory of a task, for an input of so many rows."""
        return Need(_ENCODER_COPIES * self.encoder.size + 16 * self.width * rows // self._buckets(rows))

    def embedded(self, rows: Parsed) -> Parsed:
        """Give the same rows, with a column of embeddings."""
        if not rows.parts or not rows.layout.text:
            return rows
        runner = self.runner
        known = self.earlier + self.new
        buckets = self._buckets(rows.rows)
        dealt = [runner.submit(deal_texts, part, buckets) for part in rows.parts]
        done = []
        returned = []
        for bucket, pieces in enumerate(transposed(dealt, buckets)):
            tables = [each[bucket % len(each)] for each in known]
            done.append(runner.submit(embed_bucket, pieces, self.encoder, tables))
            returned.append(runner.submit(return_vectors, done[-1].table, pieces))
        parts = [
            runner.submit(attach_vectors, *each) for each in zip(rows.parts, transposed(returned, len(rows.parts)))
        ]
        done, parts = runner.result((done, parts))
        self.made.append([each.table for each in done])
        if any(each.fresh for each in done):
            self.new.append(self.made[-1])
        return replace(rows, parts=parts)

    def _buckets(self, rows: int) -> int:
        """Choose a power of two, so that each bucket lies within one bucket of every known table."""
        wanted = 1 << (min(ceil(rows / _BUCKET_ROWS), _MOST_BUCKETS) - 1).bit_length()
        return max([wanted, *map(len, self.earlier + self.new)])


def _store_encoder(work: Work, encoder: Encoder) -> File:
    return encoder.save(work)


@lru_cache(maxsize=1)  # for a worker's next bucket
def _loaded(encoder: File) -> Encoder:
    return load_as(Encoder, encoder)


def _keys(rows: pa.Table) -> Array:
    return hashes(rows["text"].cast(pa.binary()))


@stage("embed")
def deal_texts(work: Work, part: RowFile, buckets: int) -> list[File]:
    """Write a piece for each bucket, with those distinct texts of a part that belong there."""
    rows = read_table(part.file)
    keys, firsts = np.unique(_keys(rows), return_index=True)
    texts = pa.table({"key": keys, "text": rows["text"].take(firsts)})
    return work.write_pieces(
        [pack_mappable_table(texts.take(own)) for own in split_by(keys % np.uint64(buckets), buckets)]
    )


@stage("embed")
def embed_bucket(work: Work, pieces: list[File], encoder_file: File, known: list[File]) -> Embedded:
    """Make the table of one bucket's texts. Only those are embedded that the `known` tables lack."""
    encoder = _loaded(encoder_file)
    texts = pa.concat_tables(map(read_table, pieces))
    keys, firsts = np.unique(texts["key"].to_numpy(), return_index=True)
    vectors = np.empty((len(keys), encoder.width), np.float16)
    is_fresh = np.ones(len(keys), bool)
    for file in known:
        with suppress(DamagedFileError):  # its texts are embedded again
            table = read_fields(file)
            if table["identity"] == encoder.identity:
                _, ours, theirs = np.intersect1d(keys, table["keys"], assume_unique=True, return_indices=True)
                vectors[ours] = table["vectors"][theirs]
                is_fresh[ours] = False
    vectors[is_fresh] = encoder.embed(texts["text"].take(firsts[is_fresh]).to_pylist())
    return Embedded(work.write_fields(identity=encoder.identity, keys=keys, vectors=vectors), int(is_fresh.sum()))


@stage("embed")
def return_vectors(work: Work, table_file: File, pieces: list[File]) -> list[File]:
    """Answer each part's piece of texts with a piece of their vectors."""
    table = read_fields(table_file)
    wanted = (read_table(piece)["key"].to_numpy() for piece in pieces)
    answers = ({"keys": keys, "vectors": table["vectors"][np.searchsorted(table["keys"], keys)]} for keys in wanted)
    return work.write_pieces([pack_fields(table | answer) for answer in answers])


@stage("embed")
def attach_vectors(work: Work, part: RowFile, pieces: list[File]) -> RowFile:
    """Write a part again, with the vectors from its piece of every bucket."""
    rows = read_table(part.file)
    saved = [read_fields(piece) for piece in pieces]
    keys, vectors = (np.concatenate([each[name] for each in saved]) for name in ("keys", "vectors"))
    order = np.argsort(keys)
    places = order[np.searchsorted(keys[order], _keys(rows))]
    return replace(part, file=work.write_table(with_embeddings(rows, saved[0]["identity"], vectors[places])))
