"""The grouped recipe on sparse rows: a code over groups of classes, refined by an index and one expert a class."""

from dataclasses import dataclass, replace
from math import ceil, log2
from typing import Any, NamedTuple, cast

import numpy as np

from dask_ecoc.codes.bch import message_bits
from dask_ecoc.dataset.data import Data, class_blocks, partitions
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.learners.linear import padded
from dask_ecoc.recipes.bch import code as assign
from dask_ecoc.recipes.grouped import rivals as refine
from dask_ecoc.recipes.shared import calibration as calibrate
from dask_ecoc.recipes.shared import new_classes as newcomers
from dask_ecoc.recipes.shared import profiles as similarity
from dask_ecoc.recipes.shared import weights as train
from dask_ecoc.recipes.shared.examples import MOST_OWN_ROWS, MOST_RIVAL_ROWS
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted, Trial
from dask_ecoc.recipes.shared.sizing import segment_features
from dask_ecoc.recipes.shared.weights import Schedule
from dask_ecoc.runtime.runner import Runner, Task
from dask_ecoc.settings.learning import Settings

_GROUP_SIZE = 48
_PLAIN_BITS = 8  # up to this many, every class can have a word of its own
_SEGMENTS = 4
_MERGES = 2
_GROUP_RATE, _CLASS_RATE = 8.0, 3.0  # a code that must tell single classes apart overfits sooner
_ASSIGNMENT = "tree"


class _Parts(NamedTuple):
    """In the order in which a model applies them."""

    scorer: Any
    index_: Any
    decoder: Any
    channels: Any
    profiles: Any


def fit(runner: Runner, data: Data, settings: Settings) -> Fitted:
    """A draft is trained without the held-out rows, to fit the blend on them. The model then learns them too."""
    graph = _Graph(runner, data, settings)
    profiles = graph.profiles(data.shards)
    index = graph.index(profiles)
    codes = graph.codes(profiles)
    weights = [graph.segment(data.shards, code.field("decoder")) for code in codes]
    rivals = graph.rivals(data.shards, index)
    experts = graph.experts(profiles, rivals)
    code = runner.submit(assign.join_segments, codes)
    parts = graph.parts(weights, index, code.field("decoder"), experts)
    calibrated, draft = graph.blend(parts), list(parts)
    if data.held_out:
        touched = graph.profiles(data.held_out + data.shards, data.held_out)
        weights = graph.continued(data.held_out, parts.decoder, weights)
        rivals = graph.rivals(data.held_out, index) + rivals
        parts = graph.parts(
            weights, graph.index(profiles + touched), parts.decoder, experts + graph.experts(touched, rivals)
        )
    files, calibrated, code, weights, rivals = runner.result((list(parts), calibrated, code, weights, rivals))
    facts = {
        "columns": code.columns,
        "segments": len(codes),
        "assignment": code.score,
        "validation": calibrated.validation,
    }
    largest_group = 3 * ceil(data.classes.count / 2**graph.bits) // 2
    learned = replace(data, shards=data.held_out + data.shards, validation=[], held_out=[])
    trial = Trial(runner.result(draft) + calibrated.parts, data.validation)
    return Fitted(files + calibrated.parts, facts, Checkpoint(learned, weights, rivals, largest_group), trial)


def warm(runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data, settings: Settings) -> Fitted:
    """Learn added rows. Only the classes that have some get new profiles and experts."""
    before, first_new, count = _Parts(*old.parts[:-2]), checkpoint.data.classes.count, added.classes.count
    data = replace(added, shards=added.shards + checkpoint.data.shards)
    graph, decoder, rivals = _Graph(runner, data, settings), before.decoder, checkpoint.rivals
    touched = graph.profiles(data.shards, added.shards)
    index = graph.index([before.profiles, *touched])
    if count > first_new:
        late = runner.submit(refine.make_index, [before.profiles, *touched], first_new)
        rivals = [runner.submit(refine.add_rivals, each, late) for each in rivals]  # type: ignore[misc]
        decoder = runner.result(
            runner.submit(newcomers.join_groups, decoder, before.scorer, touched, count, checkpoint.largest_group)
        )
        if decoder is None:
            raise ColdStart("the groups of classes have grown too large")
    weights = graph.continued(added.shards, decoder, checkpoint.weights)
    all_rivals = [*graph.rivals(added.shards, index), *rivals]
    parts = graph.parts(weights, index, decoder, [before.profiles, *graph.experts(touched, all_rivals)])
    last = graph.blend(parts).field("parts") if data.validation else old.parts[-2:]
    files, last, weights, all_rivals = runner.result((list(parts), last, weights, all_rivals))
    return Fitted(
        files + last, old.facts, Checkpoint(replace(data, validation=[]), weights, all_rivals, checkpoint.largest_group)
    )


@dataclass
class _Graph:
    """Each method submits one step's tasks."""

    runner: Runner
    data: Data
    settings: Settings

    @property
    def bits(self) -> int:
        count = self.data.classes.count
        return max(min(message_bits(count), max(_PLAIN_BITS, round(log2(count / _GROUP_SIZE)))), 3)

    @property
    def segments(self) -> int:
        return self.settings.segments or (_SEGMENTS if self.data.classes.count > 2**self.bits else 1)

    @property
    def schedule(self) -> Schedule:
        features = segment_features(self.data.features.values) * 256 // padded(min(2**self.bits, 256))
        rate = _GROUP_RATE if self.data.classes.count > 2**self.bits else _CLASS_RATE
        passes = self.settings.passes or int(np.clip(100_000 // self.data.classes.rows, 1, 5))
        return Schedule(
            min(features, self.data.features.width), passes, self.settings.rate or rate, self.settings.quantise
        )

    def profiles(self, shards: list[Shard], touched_by: list[Shard] | None = None) -> list[Task]:
        examples = 1 + refine.RIVALS, MOST_OWN_ROWS + MOST_RIVAL_ROWS
        blocks = class_blocks(self.runner, self.data, self.settings, *examples, touched_by)
        return [
            self.runner.submit(similarity.profile_block, shards, self.data.classes, block, self.settings.quantise)
            for block in blocks
        ]

    def codes(self, profiles: list[Task]) -> list[Task]:
        """Each segment's grouping is a tree whose upper levels are one task, and each subtree below them another."""
        submit, count, codes = self.runner.submit, self.data.classes.count, []
        sketches = [submit(similarity.sketch_block, block, count, self.schedule.features) for block in profiles]
        upper = int(np.clip(log2(partitions(self.data, self.settings) / self.segments), 0, self.bits - 3))
        for seed in ((self.settings.seed, segment) for segment in range(self.segments)):
            top = submit(similarity.split_classes, sketches, None, 0, upper, seed) if upper else None
            subtrees = [
                submit(similarity.split_classes, sketches, top, node, self.bits - upper, seed)
                for node in range(2**upper)
            ]
            codes.append(
                submit(
                    assign.assign_groups, subtrees, sketches, self.bits, self.settings.assignment or _ASSIGNMENT, seed
                )
            )
        return codes

    def segment(self, shards: list[Shard], decoder: Task) -> Task:
        """Row partitions train apart and merge their weights, in rounds, so that they do not drift far."""
        submit, schedule = self.runner.submit, self.schedule
        count = min(partitions(self.data, self.settings) // max(self.segments, _SEGMENTS), len(shards))
        if count < 2:
            return submit(train.train_segment, shards, decoder, 0, schedule, None)
        rounds, weights = min(_MERGES, len(shards) // count), None
        for some in (shards[number::rounds] for number in range(rounds)):
            trained = [submit(train.train_segment, some[n::count], decoder, 0, schedule, weights) for n in range(count)]
            pieces = spans(schedule.features, count)
            merged = [submit(train.merge_weights, weights, trained, span, schedule.quantise) for span in pieces]
            weights = submit(train.join_weights, merged)
        return cast(Task, weights)

    def continued(self, shards: list[Shard], decoder: Any, weights: list[Any]) -> list[Task]:
        return [
            self.runner.submit(train.train_segment, shards, decoder, n, self.schedule, each)
            for n, each in enumerate(weights)
        ]

    def index(self, profiles: list[Any]) -> Task:
        return self.runner.submit(refine.make_index, profiles, 0)

    def rivals(self, shards: list[Shard], index: Task) -> list[Any]:
        return [self.runner.submit(refine.find_rivals, shard, index) for shard in shards]

    def experts(self, profiles: list[Task], rivals: list[Any]) -> list[Task]:
        return [self.runner.submit(refine.expert_block, block, rivals, self.data.classes.count) for block in profiles]

    def parts(self, weights: list[Task], index: Task, decoder: Any, experts: list[Any]) -> _Parts:
        submit = self.runner.submit
        scorer, channels = (
            submit(train.join_blocks, weights, None),
            submit(refine.make_channels, self.data.features.part),
        )
        return _Parts(scorer, index, decoder, channels, submit(similarity.join_profiles, experts))

    def blend(self, parts: _Parts) -> Task:
        submit, classes = self.runner.submit, self.data.classes
        listed = [submit(calibrate.list_signals, shard, list(parts), classes.count) for shard in self.data.validation]
        held_out = bool(self.data.held_out)
        return submit(calibrate.fit_blend, listed, classes, held_out, self.settings.class_balance, self.settings.seed)
