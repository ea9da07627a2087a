"""The order of the grouped recipe's tasks, for a full run and for a warm start."""

from dataclasses import replace
from math import ceil
from typing import Any

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.recipes.grouped.extras import make_descriptions, make_extras, report_help
from dask_ecoc.recipes.grouped.groups import join_segments
from dask_ecoc.recipes.grouped.growing import grow, rejudged
from dask_ecoc.recipes.grouped.ranking import ranking_of
from dask_ecoc.recipes.grouped.rivals import Paired
from dask_ecoc.recipes.grouped.shrinking import fits, prototype_room, shrunk, shrunk_again
from dask_ecoc.recipes.grouped.sizing import grouped_needs
from dask_ecoc.recipes.grouped.steps import Learned, Steps
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.calibration import Calibrated, judge
from dask_ecoc.recipes.shared.class_blocks import class_blocks
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted, Judged, PartFiles, Trial
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings


class GroupedRecipe(Recipe):
    """A code over groups of classes and an index list candidates. A ranker orders them by each class's profile."""

    learns_held_out = True
    drafts_without_classes = True
    remembers_repeats = True
    takes_short_rows = True
    takes_vectors = True

    @property
    def title(self) -> str:
        return "the grouped recipe with max_size" if self._overrides_quantise else "the grouped recipe"

    @property
    def judges_by_added_rows(self) -> bool:
        return not self.settings.max_size

    def takes(self) -> set[str]:
        names = {
            "passes",
            "rate",
            "assignment",
            "max_size",
            "segments",
            "partitions",
            "class_balance",
            "encoder",
            "keep_rows",
        }
        return names if self._overrides_quantise else names | {"quantise"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return grouped_needs(shape, self._honoured)

    def fit(self, runner: Runner, data: Data) -> Fitted:
        """Train a draft without the held-out rows, fit the ranker on those, and then have the model learn them too."""
        steps = Steps(runner, data, self._honoured)
        blocks = class_blocks(runner, data, steps.partitions)
        descriptions = make_descriptions(runner, data, blocks)
        room = prototype_room(steps, descriptions)

        profiles = steps.profiles(data.shards, blocks)
        codes = steps.codes(profiles)
        code = runner.submit(join_segments, codes)
        weights = [steps.segment(data.shards, each.decoder) for each in codes]
        index = steps.index(profiles)
        paired = steps.paired(data.shards, index, profiles)
        experts = steps.experts(profiles, paired)
        extras = make_extras(steps, data.shards, blocks, descriptions, room)
        draft = final = Learned(weights, code.decoder, experts, extras)
        trial = Trial(steps.parts(draft, index), data.validation)
        judged = judge(runner, data, trial.parts)
        ranking = steps.ranking(judged)
        if data.held_out:
            extras = make_extras(steps, data.shards + data.held_out, blocks, descriptions, room)
            final, paired = steps.with_held_out(replace(draft, extras=extras), blocks, index, codes, paired)
        parts = steps.parts(final, packing=steps.packing(final))

        checkpoint = self._checkpoint(steps, final, paired, judged) if data.to_go_on else None
        outputs = parts, trial, ranking, code, checkpoint
        if not self.settings.max_size:
            return _whole(steps, *runner.conclude(outputs))
        whole = _whole(steps, *runner.result((outputs, draft, final, steps.scorers(draft, final)))[0])
        return whole if fits(steps, whole.parts) else shrunk(steps, whole, draft, final)

    def warm(self, runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data) -> Fitted:
        """Learn added rows. Some of them first judge the model so far, and the ranker is fitted again to that."""
        shards = added.shards + added.held_out
        data = replace(added, shards=shards + checkpoint.data.shards)
        steps = Steps(runner, data, self._honoured)
        learned, index, paired = grow(steps, old, checkpoint, shards)
        judged = rejudged(steps, old, checkpoint)
        if data.validation and not data.held_out:
            ranking = steps.ranking(judge(runner, data, steps.parts(learned, index)))
        elif judged and judged != checkpoint.judged:
            ranking = steps.ranking(judged)
        else:
            ranking = ranking_of(old)
        parts = steps.parts(learned, packing=steps.packing(learned))

        learned_data = replace(data, validation=[], held_out=[])
        checkpoint = replace(checkpoint, data=learned_data, weights=learned.weights, profiles=learned.profiles)
        checkpoint = replace(checkpoint, rivals=[each.shard for each in paired], judged=judged)
        if data.held_out:  # its answers are of a model that had not learned the added rows
            ranking = Calibrated(ranking.parts, ranking.validation)
        parts, ranking, checkpoint, *_ = runner.result((parts, ranking, checkpoint, learned, steps.scorers(learned)))
        trial = Trial() if data.held_out else Trial(shards=data.validation, answers=ranking.answers)
        whole = Fitted(parts | ranking.parts, old.facts, checkpoint, trial)
        if "size_shares" in old.facts:
            return shrunk_again(steps, whole, learned, ranking.validation)
        if not fits(steps, whole.parts):
            raise ColdStart("the model has outgrown max_size")
        return whole

    def _checkpoint(
        self, steps: Steps, final: Learned, paired: list[Pending[Paired]], judged: list[Pending[Judged]]
    ) -> Checkpoint:
        data = steps.data
        return Checkpoint(
            data=replace(data, shards=data.held_out + data.shards, validation=[], held_out=[]),
            weights=final.weights,
            profiles=final.profiles,
            rivals=[each.shard for each in paired],
            judged=judged if data.held_out and self.judges_by_added_rows else [],
            largest_group=3 * ceil(data.classes.count / 2**steps.code.bits) // 2,
        )

    @property
    def _overrides_quantise(self) -> bool:
        """Only packed parts can be cut to a size, and they are made from 8-bit ones."""
        return bool(self.settings.max_size) and not self.settings.quantise

    @property
    def _honoured(self) -> Settings:
        return self.settings.model_copy(update={"quantise": True}) if self._overrides_quantise else self.settings


def _whole(
    steps: Steps, parts: PartFiles, trial: Trial, ranking: Calibrated, code: Code, checkpoint: Checkpoint | None
) -> Fitted:
    """Put together the model that has no limit on its size."""
    facts: dict[str, Any] = {
        "columns": code.columns,
        "segments": steps.code.segments,
        "assignment": code.score,
        "validation": ranking.validation,
    }
    if ranking.top1_without_embeddings is not None:
        facts |= report_help(steps.runner, ranking.validation["top1"], ranking.top1_without_embeddings)
    trial = Trial(trial.parts | ranking.parts, trial.shards, ranking.answers)
    return Fitted(parts | ranking.parts, facts, checkpoint, trial)
