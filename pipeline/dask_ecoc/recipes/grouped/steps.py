"""The steps that a full run and a warm start share. Each submits its tasks, and gives their outputs without waiting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.dataset.shuffle import transposed
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.grouped.experts import expert_block, retrain_experts
from dask_ecoc.recipes.grouped.groups import group_classes, join_sketches, sketch_block
from dask_ecoc.recipes.grouped.objective import Objective, objective_of
from dask_ecoc.recipes.grouped.ranking import Fitting, make_ranking
from dask_ecoc.recipes.grouped.rivals import Paired, make_index, pair_rows
from dask_ecoc.recipes.grouped.segments import join_weights, make_scorer, merge_weights, train_segment
from dask_ecoc.recipes.grouped.sizing import CodeShape
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.calibration import Calibrated, default_part
from dask_ecoc.recipes.shared.class_blocks import ClassBlock
from dask_ecoc.recipes.shared.fitted import Judged, PartFiles, Rivalled
from dask_ecoc.recipes.shared.profiles import ProfileBlock, join_profiles, make_profiles
from dask_ecoc.recipes.shared.weights import Schedule
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.linear import LinearScorer
from dask_ecoc.scoring.packed import PackedProfiles, PackedScorer, PackedSignals
from dask_ecoc.scoring.signals import Channels, Margins
from dask_ecoc.scoring.vectors import VectorSignals
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_PASSED_ROWS, _PASSED_VALUES = 100_000, 30_000_000  # small data is gone through again, up to so many of either
_MOST_PASSES = 5
_MERGES = 2
_PARTITIONS_A_SEGMENT_TASK = 32  # segments are about a quarter of the work, and are eight tasks as it is
_USUAL_ROW_PARTITIONS = 4  # with eight segments, enough for 32 workers
_VALUES_A_SEGMENT_TASK, _MOST_VALUES_A_SEGMENT_TASK = 80_000_000, 500_000_000
_ASSIGNMENT = "tree"


@dataclass(frozen=True)
class Learned:
    """All that has been learned from the rows so far, as training holds it."""

    weights: list[Pending[File]]  # by segment
    decoder: Pending[File]
    profiles: list[Pending[ProfileBlock]]  # with their experts
    extras: Pending[PartFiles]


class Packing(NamedTuple):
    """What a model stores of its two large tables, in their narrow forms."""

    featuriser: Pending[File]
    weighted: int  # the commonest features, which keep their weights
    profiles: list[Pending[File]]  # packed, by block of classes


@dataclass
class Steps:
    runner: Runner
    data: Data
    settings: Settings

    @cached_property
    def objective(self) -> Objective:
        return objective_of(self.data.classes)

    @cached_property
    def code(self) -> CodeShape:
        return CodeShape.of(Shape.of(self.data.classes, self.data.features), self.settings, self.objective)

    @property
    def partitions(self) -> int:
        return self.settings.partitions or self.data.default_partitions

    @property
    def _row_partitions(self) -> int:
        """The tasks that share a segment. Merging their weights costs a little accuracy, so small data has one."""
        if self.settings.partitions:
            return self.settings.partitions // _PARTITIONS_A_SEGMENT_TASK
        values = self.data.features.values
        return max(min(values // _VALUES_A_SEGMENT_TASK, _USUAL_ROW_PARTITIONS), values // _MOST_VALUES_A_SEGMENT_TASK)

    @property
    def schedule(self) -> Schedule:
        affordable = min(_PASSED_ROWS // self.data.classes.rows, _PASSED_VALUES // self.data.features.values)
        passes = self.settings.passes or int(np.clip(affordable, 1, _MOST_PASSES))
        rate = self.settings.rate or self.objective.rate(self.code.shares_words, passes)
        return Schedule(self.code.features, passes, rate, self.settings.quantise, self.objective.caution)

    def profiles(
        self, shards: list[Shard], blocks: list[ClassBlock], old: Sequence[Pending[ProfileBlock]] = ()
    ) -> list[Pending[ProfileBlock]]:
        return make_profiles(self.runner, self.data, shards, blocks, self.settings.quantise, old)

    def codes(self, profiles: list[Pending[ProfileBlock]]) -> list[Pending[Code]]:
        """Group the classes, differently for each segment."""
        submit = self.runner.submit
        code = self.code
        pieces = [submit(sketch_block, block, self.data.classes.count, code.features) for block in profiles]
        sketches = submit(join_sketches, pieces, code.features)
        assignment = self.settings.assignment or _ASSIGNMENT
        seed = self.settings.seed
        return [
            submit(group_classes, sketches, code.bits, code.columns, assignment, (seed, segment), self.objective)
            for segment in range(code.segments)
        ]

    def segment(self, shards: list[Shard], decoder: Pending[File]) -> Pending[File]:
        """Train one segment. Row partitions train apart and merge their weights in rounds, so as not to drift far."""
        submit = self.runner.submit
        objective, schedule = self.objective, self.schedule
        count = min(self._row_partitions, len(shards))
        if count < 2:
            return submit(train_segment, shards, decoder, 0, objective, schedule, earlier=None)

        def one_round(some: list[Shard], earlier: Pending[File] | None) -> Pending[File]:
            trained = [
                submit(train_segment, some[n::count], decoder, 0, objective, schedule, earlier) for n in range(count)
            ]
            pieces = spans(schedule.features, count)
            merged = [submit(merge_weights, earlier, trained, span, schedule) for span in pieces]
            return submit(join_weights, merged)

        rounds = min(_MERGES, len(shards) // count)
        weights = one_round(shards[::rounds], None)
        for number in range(1, rounds):
            weights = one_round(shards[number::rounds], weights)
        return weights

    def continued(
        self, shards: list[Shard], decoder: Pending[File], weights: Sequence[Pending[File] | None]
    ) -> list[Pending[File]]:
        """Train every segment further, on more rows, or from zero where it has no weights."""
        return [
            self.runner.submit(train_segment, shards, decoder, segment, self.objective, self.schedule, earlier)
            for segment, earlier in enumerate(weights)
        ]

    def index(self, profiles: list[Pending[ProfileBlock]]) -> Pending[File]:
        return self.runner.submit(make_index, profiles)

    def paired(
        self, shards: list[Shard], index: Pending[File], profiles: list[Pending[ProfileBlock]]
    ) -> list[Pending[Paired]]:
        table, listed = self.data.classes, self.objective.rivals
        made = [self.runner.submit(pair_rows, shard, index, profiles, table, listed) for shard in shards]
        return [Paired(each[0], Rivalled(shard, each[1])) for shard, each in zip(shards, made)]

    def experts(
        self, profiles: list[Pending[ProfileBlock]], paired: list[Pending[Paired]]
    ) -> list[Pending[ProfileBlock]]:
        """Train the experts on each shard's examples."""
        by_block = zip(profiles, _examples(paired, len(profiles)))
        return [self.runner.submit(expert_block, *each, self.data.features.part) for each in by_block]

    def with_held_out(
        self,
        draft: Learned,
        blocks: list[ClassBlock],
        index: Pending[File],
        codes: list[Pending[Code]],
        paired: list[Pending[Paired]],
    ) -> tuple[Learned, list[Pending[Paired]]]:
        """Have a draft learn the held-out rows too. Experts are trained again, on the examples of all rows."""
        data = self.data
        grown = self.profiles(data.held_out, blocks, draft.profiles)
        more = self.paired(data.held_out, index, grown)
        by_block = zip(grown, _examples(more, len(blocks)), draft.profiles, _examples(paired, len(blocks)))
        experts = [self.runner.submit(retrain_experts, *each, data.features.part) for each in by_block]
        if self.objective.retrains(self.schedule.passes):
            weights = [self.segment(data.shards + data.held_out, each.decoder) for each in codes]
        else:
            weights = self.continued(data.held_out, draft.decoder, draft.weights)
        return replace(draft, weights=weights, profiles=experts), more + paired

    def scorers(self, *learned: Learned) -> list[Pending[File]]:
        """The scorers from which any cut of a model is packed, if it has a limit on its size."""
        return [self.scorer(each.weights) for each in learned if self.settings.max_size]

    def scorer(self, weights: list[Pending[File]]) -> Pending[File]:
        return self.runner.submit(make_scorer, weights)

    def parts(
        self, learned: Learned, index: Pending[File] | None = None, packing: Packing | None = None
    ) -> Pending[PartFiles]:
        """Assemble the parts that come before the ranker. Without `packing`, a task can use them without unpacking."""
        submit, extras = self.runner.submit, learned.extras
        scorer = self.scorer(learned.weights)
        if packing:  # the index is not stored, but built again from the profiles
            scorer = submit(pack_scorer, scorer, packing.weighted)
            index = submit(join_packed, packing.profiles)
            profiles = submit(default_part, PackedSignals.kind)
        else:
            index = self.index(learned.profiles) if index is None else index
            profiles = submit(join_profiles, learned.profiles)
        parts = {
            "scorer": scorer,
            "index": index,
            "vectors": extras.get("vectors"),
            "decoder": self.objective.trained_decoder(self.runner, learned.decoder, learned.weights),
            "channels": submit(make_channels, packing.featuriser if packing else self.data.features.part),
            "profiles": profiles,
            "vector_signals": submit(default_part, VectorSignals.kind) if "vectors" in extras else None,
            "descriptions": extras.get("descriptions"),
            "precedents": extras.get("precedents"),
            "margins": submit(default_part, Margins.kind) if self.objective.label_signals else None,
        }
        return {name: part for name, part in parts.items() if part is not None}

    def packing(self, learned: Learned) -> Packing | None:
        """How a model is stored whole."""
        if not self.settings.quantise:
            return None
        blocks = [self.runner.submit(pack_block, block) for block in learned.profiles]
        return Packing(self.data.features.part, self.code.features, blocks)

    def ranking(self, judged: list[Pending[Judged]]) -> Pending[Calibrated]:
        """Fit the ranker and the calibrator."""
        fitting = Fitting(judged, self.objective, bool(self.data.held_out), self.settings.class_balance)
        return make_ranking(self.runner, fitting, self.settings.seed, self.data.features.vector_width > 0)


def _examples(paired: list[Pending[Paired]], blocks: int) -> list[list[Pending[File]]]:
    return transposed([each.examples for each in paired], blocks)


@stage("index")
def make_channels(work: Work, featuriser_file: File) -> File:
    """Put each feature in a channel."""
    featuriser = load_as(SparseFeaturiser, featuriser_file)
    return Channels.of(featuriser.keys, featuriser.text, featuriser.style).save(work)


@stage("pack")
def pack_scorer(work: Work, scorer: File, features: int) -> File:
    """Pack the weights of so many of the commonest features."""
    return PackedScorer.of(load_as(LinearScorer, scorer), features).save(work)


@stage("pack")
def pack_block(work: Work, block: ProfileBlock) -> File:
    return PackedProfiles.of(block.read()).save(work)


@stage("pack")
def join_packed(work: Work, blocks: list[File]) -> File:
    """Join consecutive blocks into the model's part."""
    return PackedProfiles.joined(load_as(PackedProfiles, block) for block in blocks).save(work)
