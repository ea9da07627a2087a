"""The steps that only a warm start takes."""

from dataclasses import dataclass, replace

from dask_ecoc.dataset.hold_out import validation_rows
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.recipes.grouped.groups import join_groups
from dask_ecoc.recipes.grouped.ranking import measure_ranker
from dask_ecoc.recipes.grouped.rivals import mark_gainers, pair_old_rows
from dask_ecoc.recipes.grouped.steps import Learned, Steps
from dask_ecoc.recipes.shared.class_blocks import class_blocks
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted, Judged, Rivalled
from dask_ecoc.recipes.shared.profiles import ProfileBlock, deal_to_blocks, profiles_from
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File

_NOT_SCORERS = ("classes", "featuriser", "ranker", "calibrator", "repeats")
_LEAST_AGREEMENT = 0.5  # of the top-1 on the full run's validation rows


@dataclass(frozen=True)
class Growth:
    learned: Learned
    index: Pending[File]
    rivals: list[Pending[Rivalled]]


def grow(steps: Steps, old: Fitted, checkpoint: Checkpoint, added: list[Shard]) -> Growth:
    """Learn added shards. A class that gains rows has its expert trained afresh, on the earlier rows too."""
    runner, data = steps.runner, steps.data
    old_blocks = [each.classes for each in checkpoint.profiles]
    blocks = old_blocks + class_blocks(runner, data, steps.partitions, first=checkpoint.data.classes.count)
    dealt = deal_to_blocks(runner, data, added, blocks)
    grown = profiles_from(runner, data, dealt, blocks, steps.settings.quantise, checkpoint.profiles)
    index = steps.index(grown)
    of_added = profiles_from(runner, data, dealt, blocks, steps.settings.quantise)
    added_index = steps.index(of_added)
    gainers = runner.submit(mark_gainers, data.classes, checkpoint.data.classes).output
    earlier = [
        runner.submit(pair_old_rows, each, added_index, gainers, grown, data.classes).output
        for each in checkpoint.rivals
    ]
    middle = len(earlier) // 2  # an expert leans to its last examples, and would overrate a new class, or underrate it
    paired = earlier[:middle] + steps.paired(added, index, grown) + earlier[middle:]
    examples = [each.examples for each in paired]
    experts = steps.experts(grown, examples)

    decoder = _with_newcomers(steps, old.parts["decoder"], checkpoint, grown[len(old_blocks) :])
    learned = Learned(steps.continued(added, decoder, checkpoint.weights), decoder, experts)
    runner.discard([dealt, of_added, added_index, gainers, grown, examples], after=experts)
    return Growth(learned, index, [each.shard for each in paired])


def _with_newcomers(steps: Steps, decoder: File, checkpoint: Checkpoint, blocks: list[Pending[ProfileBlock]]) -> File:
    if not blocks:
        return decoder
    runner = steps.runner
    scorer = steps.scorer(checkpoint.weights)
    joined = runner.result(runner.submit(join_groups, decoder, scorer, blocks, checkpoint.largest_group))
    if joined is None:
        raise ColdStart("the groups of classes have grown too large")
    runner.discard(scorer)
    return joined


def judged_again(steps: Steps, old: Fitted, checkpoint: Checkpoint) -> list[Judged]:
    """Have the model so far list the added rows that were held out, and put them in place of the oldest such rows.

    It gives none if new classes have lengthened the shortlist, since lists of two lengths cannot be fitted together.
    """
    data, before = steps.data, checkpoint.data
    if before.classes.count < min(2 * SHORTLIST, data.classes.count):
        return []
    if not (checkpoint.judged and data.held_out):
        return checkpoint.judged
    parts = {name: part for name, part in old.parts.items() if name not in _NOT_SCORERS}
    shards = [replace(shard, width=old.facts["features"]) for shard in data.validation]
    fresh = steps.runner.result(steps.judged(parts, shards))
    top1 = steps.runner.result(steps.runner.submit(measure_ranker, fresh, old.parts["ranker"]))
    if top1 < _LEAST_AGREEMENT * old.facts["validation"]["top1"]:  # the ranker would learn to distrust every signal
        steps.runner.note(f"the model so far gets only {top1:.0%} of the added rows right; are their labels sound?")
        steps.runner.discard([each.file for each in fresh])
        return checkpoint.judged
    judged = _newest(fresh + checkpoint.judged, validation_rows(data.classes.rows))
    steps.runner.discard_except([each.file for each in fresh], needed=judged)
    return judged


def _newest(judged: list[Judged], rows: int) -> list[Judged]:
    """Keep the first so many new rows, and all the seen ones."""
    kept = []
    for each in judged:
        if each.seen:
            kept.append(each)
        elif rows > 0:
            kept.append(replace(each, rows=min(each.rows, rows)))
            rows -= each.rows
    return kept
