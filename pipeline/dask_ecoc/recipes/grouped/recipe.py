"""The order of the grouped recipe's tasks, for a full run and for a warm start."""

from dataclasses import dataclass, replace
from math import ceil, log2

import numpy as np

from dask_ecoc.codes.bch import message_bits
from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.learners.linear import padded
from dask_ecoc.recipes.grouped.experts import expert_block
from dask_ecoc.recipes.grouped.groups import assign_groups, join_groups, join_segments, sketch_block, split_classes
from dask_ecoc.recipes.grouped.ranking import fit_ranker, join_profiles, list_signals, make_channels
from dask_ecoc.recipes.grouped.rivals import RIVALS, add_rivals, find_rivals, make_index
from dask_ecoc.recipes.grouped.segments import join_weights, merge_weights, train_segment
from dask_ecoc.recipes.grouped.sizing import DEFAULT_SEGMENTS, grouped_needs, segment_features
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.calibration import Calibrated
from dask_ecoc.recipes.shared.examples import MOST_OWN_ROWS, MOST_RIVAL_ROWS, Rivals
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted, PartFiles, Trial
from dask_ecoc.recipes.shared.profiles import class_blocks, profile_block
from dask_ecoc.recipes.shared.weights import Schedule, join_blocks
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File

_GROUP_SIZE = 48
_PLAIN_BITS = 8  # up to this many, every class can have a word of its own
_MERGES = 2
_GROUP_RATE, _CLASS_RATE = 8.0, 3.0  # a code that must tell single classes apart overfits sooner
_ASSIGNMENT = "tree"


class GroupedRecipe(Recipe):
    """A code over groups of classes and an index list candidates. A ranker orders them by each class's profile."""

    title = "the grouped recipe"
    learns_held_out = True

    def takes(self) -> set[str]:
        return {"passes", "rate", "assignment", "quantise", "segments", "partitions", "class_balance"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return grouped_needs(shape, self.settings)

    def fit(self, runner: Runner, data: Data) -> Fitted:
        """Train a draft without the held-out rows, fit the ranker on those, and then have the model learn them too."""
        steps = _Steps(runner, data, self.settings)
        profiles = steps.profiles(data.shards)
        index = steps.index(profiles)
        codes = steps.codes(profiles)
        weights = [steps.segment(data.shards, code.decoder) for code in codes]
        rivals = steps.rivals(data.shards, index)
        experts = steps.experts(profiles, rivals)
        code = runner.submit(join_segments, codes).output
        draft = final = steps.parts(weights, index, code.decoder, experts)
        ranking = steps.ranking(draft)

        if data.held_out:
            touched = steps.profiles(data.held_out + data.shards, touched_by=data.held_out)
            weights = steps.continued(data.held_out, code.decoder, weights)
            rivals = steps.rivals(data.held_out, index) + rivals
            index = steps.index(profiles + touched)
            final = steps.parts(weights, index, code.decoder, experts + steps.experts(touched, rivals))

        final, draft, ranking, code, weights, rivals = runner.result((final, draft, ranking, code, weights, rivals))
        facts = {
            "columns": code.columns,
            "segments": len(codes),
            "assignment": code.score,
            "validation": ranking.validation,
        }
        learned = replace(data, shards=data.held_out + data.shards, validation=[], held_out=[])
        largest_group = 3 * ceil(data.classes.count / 2**steps.bits) // 2
        checkpoint = Checkpoint(learned, weights, rivals, largest_group)
        return Fitted(final | ranking.parts, facts, checkpoint, Trial(draft | ranking.parts, data.validation))

    def warm(self, runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data) -> Fitted:
        """Learn added rows. Only the classes that have some get new profiles and experts."""
        data = replace(added, shards=added.shards + checkpoint.data.shards)
        steps = _Steps(runner, data, self.settings)
        old_profiles, decoder = old.parts["profiles"], old.parts["decoder"]
        rivals = checkpoint.rivals
        touched = steps.profiles(data.shards, touched_by=added.shards)
        index = steps.index([old_profiles, *touched])

        first_new = checkpoint.data.classes.count
        count = data.classes.count
        if count > first_new:
            new_classes = steps.index([old_profiles, *touched], first_new)
            rivals = [runner.submit(add_rivals, each, new_classes).output for each in rivals]
            joining = runner.submit(join_groups, decoder, old.parts["scorer"], touched, count, checkpoint.largest_group)
            if (joined := runner.result(joining)) is None:
                raise ColdStart("the groups of classes have grown too large")
            decoder = joined

        weights = steps.continued(added.shards, decoder, checkpoint.weights)
        rivals = steps.rivals(added.shards, index) + rivals
        parts = steps.parts(weights, index, decoder, [old_profiles, *steps.experts(touched, rivals)])
        if data.validation:
            ranking = steps.ranking(parts).parts
        else:
            ranking = {name: old.parts[name] for name in ("ranker", "calibrator")}

        parts, ranking, weights, rivals = runner.result((parts, ranking, weights, rivals))
        learned = replace(data, validation=[])
        return Fitted(parts | ranking, old.facts, Checkpoint(learned, weights, rivals, checkpoint.largest_group))


@dataclass
class _Steps:
    """Each method submits one step's tasks, and gives their outputs without waiting."""

    runner: Runner
    data: Data
    settings: Settings

    @property
    def bits(self) -> int:
        """The length of a group's message."""
        count = self.data.classes.count
        return max(min(message_bits(count), max(_PLAIN_BITS, round(log2(count / _GROUP_SIZE)))), 3)

    @property
    def shares_words(self) -> bool:
        """Whether there are more classes than words."""
        return self.data.classes.count > 2**self.bits

    @property
    def segments(self) -> int:
        return self.settings.segments or (DEFAULT_SEGMENTS if self.shares_words else 1)

    @property
    def partitions(self) -> int:
        return self.settings.partitions or self.data.default_partitions

    @property
    def schedule(self) -> Schedule:
        features = segment_features(self.data.features.values) * 256 // padded(min(2**self.bits, 256))
        return Schedule(
            features=min(features, self.data.features.width),
            passes=self.settings.passes or int(np.clip(100_000 // self.data.classes.rows, 1, 5)),
            rate=self.settings.rate or (_GROUP_RATE if self.shares_words else _CLASS_RATE),
            quantise=self.settings.quantise,
        )

    def profiles(self, shards: list[Shard], touched_by: list[Shard] | None = None) -> list[Pending[File]]:
        """Make profiles, in blocks that leave room for the experts' rows too."""
        blocks = class_blocks(
            self.runner,
            self.data,
            partitions=self.partitions,
            classes_a_row=1 + RIVALS,
            most_rows_a_class=MOST_OWN_ROWS + MOST_RIVAL_ROWS,
            touched_by=touched_by,
        )
        classes = self.data.classes
        quantise = self.settings.quantise
        return [self.runner.submit(profile_block, shards, classes, block, quantise).output for block in blocks]

    def codes(self, profiles: list[Pending[File]]) -> list[Pending[Code]]:
        """Group the classes for each segment. A tree's upper levels are one task, and each subtree below another."""
        submit = self.runner.submit
        count = self.data.classes.count
        features = self.schedule.features
        sketches = [submit(sketch_block, block, count, features).output for block in profiles]
        upper = int(np.clip(log2(self.partitions / self.segments), 0, self.bits - 3))
        assignment = self.settings.assignment or _ASSIGNMENT
        codes = []
        for segment in range(self.segments):
            seed = self.settings.seed, segment
            top = submit(split_classes, sketches, above=None, node=0, depth=upper, seed=seed).output if upper else None
            subtrees = [
                submit(split_classes, sketches, above=top, node=node, depth=self.bits - upper, seed=seed).output
                for node in range(2**upper)
            ]
            codes.append(submit(assign_groups, subtrees, sketches, self.bits, assignment, seed).output)
        return codes

    def segment(self, shards: list[Shard], decoder: Pending[File]) -> Pending[File]:
        """Train one segment. Row partitions train apart and merge their weights in rounds, so as not to drift far."""
        submit = self.runner.submit
        schedule = self.schedule
        count = min(self.partitions // max(self.segments, DEFAULT_SEGMENTS), len(shards))
        if count < 2:
            return submit(train_segment, shards, decoder, 0, schedule, earlier=None).output

        def one_round(some: list[Shard], earlier: Pending[File] | None) -> Pending[File]:
            trained = [
                submit(train_segment, some[n::count], decoder, 0, schedule, earlier).output for n in range(count)
            ]
            pieces = spans(schedule.features, count)
            merged = [submit(merge_weights, earlier, trained, span, schedule.quantise).output for span in pieces]
            return submit(join_weights, merged).output

        rounds = min(_MERGES, len(shards) // count)
        weights = one_round(shards[::rounds], None)
        for number in range(1, rounds):
            weights = one_round(shards[number::rounds], weights)
        return weights

    def continued(
        self, shards: list[Shard], decoder: Pending[File], weights: list[Pending[File]]
    ) -> list[Pending[File]]:
        """Train every segment further, on more rows."""
        return [
            self.runner.submit(train_segment, shards, decoder, segment, self.schedule, earlier).output
            for segment, earlier in enumerate(weights)
        ]

    def index(self, profiles: list[Pending[File]], first_class: int = 0) -> Pending[File]:
        return self.runner.submit(make_index, profiles, first_class).output

    def rivals(self, shards: list[Shard], index: Pending[File]) -> list[Pending[Rivals]]:
        return [self.runner.submit(find_rivals, shard, index).output for shard in shards]

    def experts(self, profiles: list[Pending[File]], rivals: list[Pending[Rivals]]) -> list[Pending[File]]:
        return [self.runner.submit(expert_block, block, rivals, self.data.classes.count).output for block in profiles]

    def parts(
        self, weights: list[Pending[File]], index: Pending[File], decoder: Pending[File], experts: list[Pending[File]]
    ) -> Pending[PartFiles]:
        """Assemble the parts that come before the ranker."""
        return {
            "scorer": self.runner.submit(join_blocks, weights, columns=None).output,
            "index": index,
            "decoder": decoder,
            "channels": self.runner.submit(make_channels, self.data.features.part).output,
            "profiles": self.runner.submit(join_profiles, experts).output,
        }

    def ranking(self, parts: Pending[PartFiles]) -> Pending[Calibrated]:
        """Fit the ranker and the calibrator that follow `parts`."""
        submit = self.runner.submit
        data = self.data
        settings = self.settings
        listed = [
            submit(list_signals, shard, list(parts.values()), data.classes.count, names_only=not data.validation).output
            for shard in data.validation or data.shards[:1]
        ]
        return submit(
            fit_ranker, listed, data.classes, bool(data.held_out), settings.class_balance, settings.seed
        ).output
