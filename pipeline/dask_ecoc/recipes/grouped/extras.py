"""The parts that a grouped model has only with a class file, with embeddings, or with several labels a row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.draws import uniform
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.dataset.shards import Rows, Shard, write_shard
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import largest_entries, sparse, unit_rows
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.label_sets import LabelSets
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.recipes.grouped.masking import mask_single_rows
from dask_ecoc.recipes.grouped.steps import Steps
from dask_ecoc.recipes.grouped.vectors import make_space, make_vector_index
from dask_ecoc.recipes.shared.class_blocks import ClassBlock
from dask_ecoc.recipes.shared.fitted import PartFiles
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.packed import CLASS_BYTES, ENTRY_BYTES, Descriptions, PackedProfiles, Precedents
from dask_ecoc.similarity.microaggregation import near_groups
from dask_ecoc.similarity.profiles import Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_LEAST_HELP = 0.005  # of top-1
_DESCRIPTION_ENTRIES = 1024  # of a class
_PRECEDENT_ENTRIES = 1 << 21  # of all precedents together
_ENTRIES_A_PRECEDENT = (32, 1024)
_LABEL_BYTES = 4


def make_extras(
    steps: Steps, shards: list[Shard], blocks: list[ClassBlock], given: Pending[PartFiles], room: int | None
) -> Pending[PartFiles]:
    """Make the parts from some shards, with at most `room` bytes for each kind of prototype.

    The descriptions are `given`, and in a warm start so is the vector index whose space stays.
    """
    runner, data, least_rows = steps.runner, steps.data, steps.settings.least_rows
    extras = {name: part for name, part in given.items() if name == "descriptions"}
    if data.features.vector_width:
        space = given["vectors"] if "vectors" in given else make_space(runner, data, steps.settings.seed)
        extras["vectors"] = make_vector_index(runner, replace(data, shards=shards), space, blocks, least_rows, room)
    if steps.objective.label_signals:
        plan = PrecedentPlan.of(data, least_rows, room)
        samples = [runner.submit(sample_rows, shard, plan) for shard in shards]
        extras["precedents"] = runner.submit(group_rows, samples, plan, data.features.part)
    return extras


def report_help(runner: Runner, top1: float, without: float) -> dict[str, float]:
    """Tell the user if the embeddings add nothing on validation rows, and give the facts to save with the model."""
    if top1 - without < _LEAST_HELP:
        runner.note(
            f"the embeddings do not help: top-1 on validation rows is {top1:.1%}, and {without:.1%} without them; "
            "on rows unlike those, they still may"
        )
    return {"top1_without_embeddings": without}


def make_descriptions(runner: Runner, data: Data, blocks: list[ClassBlock]) -> Pending[PartFiles]:
    """Make the part, if a class file has described any class."""
    if not (data.described and data.described.parts):
        return {}
    parts = data.described.parts
    made = [runner.submit(describe_block, block, parts, data.classes, data.features.part) for block in blocks]
    return {"descriptions": runner.submit(join_descriptions, made)}


@stage("profiles")
def describe_block(
    work: Work, block: ClassBlock, parts: list[RowFile], table: ClassTable, featuriser_file: File
) -> File:
    classes = table.read()
    featuriser = load_as(SparseFeaturiser, featuriser_file)

    def in_block(rows: pa.Table) -> pa.Table:
        numbers = LabelSets.of(classes.truth(rows["label"])).classes  # one a row
        return rows.filter((numbers >= block.first) & (numbers < block.stop))

    rows = pa.concat_tables(in_block(part.read()) for part in parts)
    owners = LabelSets.of(classes.truth(rows["label"])).classes - np.int32(block.first)
    features = apply_parts([featuriser], Batch(rows)).features
    numbers = np.arange(block.first, block.stop, dtype=np.int32)
    sizes = np.bincount(owners, minlength=len(block))
    weights = np.ones(len(owners), np.float32)
    return PackedProfiles.of(Profiles.of(features, owners, weights, numbers, sizes, _DESCRIPTION_ENTRIES, True)).save(
        work
    )


@stage("pack")
def join_descriptions(work: Work, blocks: list[File]) -> File:
    return Descriptions.joined(load_as(PackedProfiles, block) for block in blocks).save(work)


@dataclass(frozen=True)
class PrecedentPlan:
    rows: int  # of each precedent, at least
    share: float  # of all rows, that are taken
    entries: int  # of each precedent, at most

    @classmethod
    def of(cls, data: Data, rows: int, room: int | None) -> Self:
        """Take all rows, or as many as fit in the limit on entries and in `room` bytes."""
        least, most = _ENTRIES_A_PRECEDENT
        wanted = data.classes.rows / rows
        count = min(wanted, _PRECEDENT_ENTRIES / least)
        entries = _PRECEDENT_ENTRIES / count
        if room is not None:
            fixed = CLASS_BYTES + 2 + _LABEL_BYTES * data.classes.pairs / wanted
            entry_bytes = 2 * ENTRY_BYTES  # any entry may have a long gap
            count = max(min(count, room / (fixed + least * entry_bytes)), 1)
            entries = min(entries, (room / count - fixed) / entry_bytes)
        return cls(rows, count / wanted, int(np.clip(entries, least, most)))


@stage("precedents")
def sample_rows(work: Work, shard: Shard, plan: PrecedentPlan) -> Shard:
    """Take a shard's share of the rows, each with its heaviest features."""
    rows = shard.read(lambda _, keys: uniform(keys) < plan.share)
    whole = rows.features
    starts, kept = largest_entries(whole.indptr, whole.data, plan.entries)
    features = sparse(starts, whole.indices[kept], whole.data[kept], shard.width)
    return write_shard(work, rows._replace(features=features, vectors=None))


@stage("precedents")
def group_rows(work: Work, samples: list[Shard], plan: PrecedentPlan, featuriser: File) -> File:
    """Make the precedents: the means of groups of rows that are alike in features and labels."""
    width = max(sample.width for sample in samples)  # a warm start adds features
    rows = Rows.join([replace(sample, width=width).read() for sample in samples])
    true = rows.classes
    labels = sparse(true.starts, true.classes, np.ones(len(true.classes), np.float32), true.classes.max(initial=0) + 1)
    both = sp.hstack([unit_rows(rows.features.copy()), unit_rows(labels.copy())], format="csr")
    members = near_groups(both, max(len(true) // plan.rows, 1), np.random.default_rng(rows.keys[:1]))

    sizes = np.diff(members.indptr)
    numbers, ones = np.arange(len(sizes), dtype=np.int32), np.ones(len(sizes), np.float32)
    profiles = Profiles.of(members @ rows.features, numbers, ones, numbers, sizes, plan.entries, quantise=True)
    if plan.rows > 1:
        owners = numbers.repeat(np.diff(profiles.starts))
        row_counts = (members @ rows.features.sign()).sorted_indices()[owners, profiles.features]
        mask_single_rows(profiles, row_counts, load_as(SparseFeaturiser, featuriser))
    votes = (members @ labels).sorted_indices()  # which no longer say what labels one row had
    return Precedents(
        **PackedProfiles.of(profiles).fields(),
        label_counts=votes.sum(axis=1).astype(np.uint16),
        labels=votes.indices.repeat(votes.data.astype(int)).astype(np.int32),
    ).save(work)
