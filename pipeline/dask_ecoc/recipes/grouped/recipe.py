"""The order of the grouped recipe's tasks, for a full run and for a warm start."""

from dataclasses import asdict, replace
from math import ceil

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.recipes.grouped import shrinking
from dask_ecoc.recipes.grouped.groups import join_groups, join_segments
from dask_ecoc.recipes.grouped.rivals import pair_old_rows
from dask_ecoc.recipes.grouped.sizing import grouped_needs
from dask_ecoc.recipes.grouped.steps import Learned, Steps
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.class_blocks import class_blocks
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted, PartFiles, Trial
from dask_ecoc.recipes.shared.size_limit import SizeCost, folder_bytes
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner


class GroupedRecipe(Recipe):
    """A code over groups of classes and an index list candidates. A ranker orders them by each class's profile."""

    title = "the grouped recipe"
    learns_held_out = True

    def takes(self) -> set[str]:
        return {"passes", "rate", "assignment", "quantise", "max_size", "segments", "partitions", "class_balance"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return grouped_needs(shape, self.settings)

    def fit(self, runner: Runner, data: Data) -> Fitted:
        """Train a draft without the held-out rows, fit the ranker on those, and then have the model learn them too."""
        steps = Steps(runner, data, self.settings)
        room = self._room(steps)
        blocks = class_blocks(runner, data, steps.partitions)
        profiles = steps.profiles(data.shards, blocks)
        index = steps.index(profiles)
        codes = steps.codes(profiles)
        weights = [steps.segment(data.shards, code.decoder) for code in codes]
        code = runner.submit(join_segments, codes).output
        paired = steps.paired(data.shards, index, profiles)
        draft = final = Learned(weights, code.decoder, steps.experts(profiles, [each.examples for each in paired]))
        runner.discard(profiles, after=[draft.profiles, codes, index])
        draft_parts = steps.plain_parts(draft, index)
        ranking = steps.ranking(draft_parts, data.validation)

        if data.held_out:
            grown = steps.profiles(data.held_out, blocks, draft.profiles)
            held_out = steps.paired(data.held_out, index, grown)
            experts = steps.experts(grown, [each.examples for each in held_out])
            final = Learned(steps.continued(data.held_out, code.decoder, weights), code.decoder, experts)
            runner.discard(grown, after=experts)
            paired = held_out + paired

        parts, draft_parts, ranking, code = runner.result((steps.stored_parts(final), draft_parts, ranking, code))
        checkpoint = Checkpoint(
            data=replace(data, shards=data.held_out + data.shards, validation=[], held_out=[]),
            weights=runner.result(final.weights),
            profiles=runner.result(final.profiles),
            rivals=runner.result([each.shard for each in paired]),
            largest_group=3 * ceil(data.classes.count / 2**steps.code.bits) // 2,
        )
        facts = {
            "columns": code.columns,
            "segments": len(codes),
            "assignment": code.score,
            "validation": ranking.validation,
        }
        whole = Fitted(parts | ranking.parts, facts, checkpoint, Trial(draft_parts | ranking.parts, data.validation))
        return whole if self._fits(data, whole.parts) else _shrunk(steps, whole, draft, final, room)

    def warm(self, runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data) -> Fitted:
        """Learn added rows. Earlier ones are read only if there are new classes, which must learn to refuse them."""
        data = replace(added, shards=added.shards + checkpoint.data.shards)
        steps = Steps(runner, data, self.settings)
        room = self._room(steps)
        old_blocks = [each.classes for each in checkpoint.profiles]
        new_blocks = class_blocks(runner, data, steps.partitions, first=checkpoint.data.classes.count)
        grown = steps.profiles(added.shards, old_blocks + new_blocks, checkpoint.profiles)
        index = steps.index(grown)
        paired = steps.paired(added.shards, index, grown)
        examples = [each.examples for each in paired]

        decoder = old.parts["decoder"]
        if newcomers := grown[len(old_blocks) :]:
            their_index = steps.index(newcomers)
            late = [
                runner.submit(pair_old_rows, each, their_index, newcomers, data.classes).output
                for each in checkpoint.rivals
            ]
            experts = steps.experts(grown, examples, late, first_late=len(old_blocks))
            scorer = steps.scorer(checkpoint.weights)
            joined = runner.result(runner.submit(join_groups, decoder, scorer, newcomers, checkpoint.largest_group))
            if joined is None:
                raise ColdStart("the groups of classes have grown too large")
            decoder = joined
        else:
            experts = steps.experts(grown, examples)
        learned = Learned(steps.continued(added.shards, decoder, checkpoint.weights), decoder, experts)

        ranking = {name: old.parts[name] for name in ("ranker", "calibrator")}
        if "size_shares" in old.facts:
            shares = shrinking.Shares(**old.facts["size_shares"])
            parts = shrinking.shrunk_parts(steps, learned, room, shares)
            if data.validation:
                validation = shrinking.cut_validation(steps, shrinking.vocabulary_width(steps, room, shares))
                scorers = {name: part for name, part in parts.items() if name != "featuriser"}
                ranking = steps.ranking(scorers, validation).parts
        else:
            parts = steps.stored_parts(learned)
            if data.validation:
                ranking = steps.ranking(steps.plain_parts(learned, index), data.validation).parts

        parts = runner.result(parts) | runner.result(ranking)
        if "size_shares" not in old.facts and not self._fits(data, parts):
            raise ColdStart("the model has outgrown max_size")
        checkpoint = Checkpoint(
            data=replace(data, validation=[]),
            weights=runner.result(learned.weights),
            profiles=runner.result(learned.profiles),
            rivals=runner.result([each.shard for each in paired]) + checkpoint.rivals,
            largest_group=checkpoint.largest_group,
        )
        return Fitted(parts, old.facts, checkpoint)

    def _room(self, steps: Steps) -> int:
        """The bytes that `max_size` leaves for the model's tables. Asking first refuses a hopeless limit early."""
        return shrinking.table_room(steps, self.settings.max_size) if self.settings.max_size else 0

    def _fits(self, data: Data, parts: PartFiles) -> bool:
        return self.settings.max_size is None or folder_bytes(data, parts.values()) <= self.settings.max_size


def _shrunk(steps: Steps, whole: Fitted, draft: Learned, final: Learned, room: int) -> Fitted:
    """Cut a model that is too large, in the way that costs its draft the least."""
    runner, data = steps.runner, steps.data
    best = shrinking.best_shares(steps, draft, room)
    parts = runner.result(shrinking.shrunk_parts(steps, final, room, best.shares)) | best.ranking.parts
    cost = SizeCost(
        bytes=folder_bytes(data, parts.values()) - data.features.part.size,
        unlimited_bytes=folder_bytes(data, whole.parts.values()),
        top1=best.ranking.validation.get("top1"),
        unlimited_top1=whole.facts["validation"].get("top1"),
    )
    facts = whole.facts | {"validation": best.ranking.validation, "size_shares": asdict(best.shares)}
    return Fitted(parts, facts | cost.report(runner), whole.checkpoint, best.trial)
