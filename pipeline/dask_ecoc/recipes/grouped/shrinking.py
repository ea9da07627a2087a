"""Meet `max_size`: share the bytes between vocabulary, weights and profiles, as the validation rows advise."""

from dataclasses import asdict, dataclass, replace
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from dask_ecoc.dataset.remembering import SIZE_SHARE
from dask_ecoc.dataset.shards import Shard, write_shard
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import largest_entries
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.grouped.ranking import ranking_of
from dask_ecoc.recipes.grouped.steps import Learned, Packing, Steps
from dask_ecoc.recipes.grouped.vectors import least_bytes
from dask_ecoc.recipes.shared.calibration import Calibrated, judge
from dask_ecoc.recipes.shared.fitted import Fitted, PartFiles, Trial
from dask_ecoc.recipes.shared.profiles import ProfileBlock, entry_worth
from dask_ecoc.recipes.shared.sizing import SizeCost, folder_bytes, require_size
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.packed import CLASS_BYTES, ENTRY_BYTES, PackedProfiles
from dask_ecoc.similarity.profiles import CENTROID, EXPERT
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_FEATURE_BYTES = 10  # of the featuriser: a key and a weight
_CHANNEL_BYTES = 1
_SMALL_BYTES = 24_000  # the ranker, the calibrator, the code, and every array's header
_FALLBACK_BYTES = 17_000
_REPEATS_HEADER_BYTES = 1000
_PROTOTYPE_SHARE = 0.25  # of what a limit leaves beyond the smallest model
_LEAST_ROOM = 16_000  # for the three tables together
_LEAST_WEIGHTED = 4  # features whose weights the room must hold, so that a wide code leaves some to the others
_VOCABULARY_SHARES = (0.3, 0.6, 0.15, 0.07)  # without validation rows, the first of each is taken
_SCORER_SHARES = (0.3, 0.1, 0.55)
_EXPERT_WORTH = 2.0  # of an expert's weight, beside `entry_worth`


@dataclass(frozen=True)
class Shares:
    """How the room for the three tables is shared. What one cannot use goes to the others."""

    vocabulary: float
    scorer: float  # of what the vocabulary leaves


class _Cut(NamedTuple):
    width: int  # features in the vocabulary
    weighted: int  # features that the code has weights for
    entry_bytes: int


def prototype_room(steps: Steps, given: Pending[PartFiles]) -> int | None:
    """The bytes that any limit leaves for prototypes, beside the `given` descriptions. A hopeless one is refused."""
    data, limit = steps.data, steps.settings.max_size
    if not limit:
        return None
    fixed = _fixed_bytes(steps, {name: part for name, part in given.items() if name == "descriptions"})
    if data.features.vector_width:
        fixed += least_bytes(data.features.vector_width, data.classes.count)
    least = fixed + max(_LEAST_ROOM, _LEAST_WEIGHTED * _weight_bytes(steps))
    if data.repeats:  # which would take their share of any other limit too
        least = max(least, ceil((least - data.repeats.size + _REPEATS_HEADER_BYTES) / (1 - SIZE_SHARE)))
    require_size(limit, least)
    return int(_PROTOTYPE_SHARE * (limit - least))


def fits(steps: Steps, parts: PartFiles) -> bool:
    return steps.settings.max_size is None or folder_bytes(steps.data, parts.values()) <= steps.settings.max_size


def shrunk(steps: Steps, whole: Fitted, draft: Learned, final: Learned) -> Fitted:
    """Cut the draft in several ways, and fit a ranker to each. Then cut the model as the most accurate one was."""
    runner, validation = steps.runner, steps.data.validation
    room = _table_room(steps, final)
    ways: dict[_Cut, Shares] = {}
    for each in product(_VOCABULARY_SHARES, _SCORER_SHARES):
        ways.setdefault(_cut(steps, draft, room, Shares(*each)), Shares(*each))
    tried = []
    for cut, shares in list(ways.items())[: None if validation else 1]:
        featuriser, parts = _cut_parts(steps, draft, cut)
        ranking, shards = _cut_ranking(steps, parts, cut.width)
        tried.append((shares, ranking, parts, shards if validation else [], featuriser))  # the model shares the last
    shares, ranking, parts, shards, _ = max(runner.result(tried), key=lambda each: _merit(each[1].validation))
    trial = Trial(parts | ranking.parts, shards, ranking.answers)

    featuriser, parts = runner.result(_cut_parts(steps, final, _cut(steps, final, room, shares)))
    parts |= ranking.parts
    facts = whole.facts | {"validation": ranking.validation, "size_shares": asdict(shares)}
    facts |= _cost(steps, featuriser, parts, whole, ranking.validation, whole.facts["validation"])
    return Fitted({"featuriser": featuriser} | parts, facts, whole.checkpoint, trial)


def shrunk_again(steps: Steps, whole: Fitted, learned: Learned, whole_accuracy: dict[str, float]) -> Fitted:
    """Cut a warm start's model in the shares that its full run chose. Without validation rows it keeps the ranker."""
    runner = steps.runner
    cut = _cut(steps, learned, _table_room(steps, learned), Shares(**whole.facts["size_shares"]))
    featuriser, parts = runner.result(_cut_parts(steps, learned, cut))
    ranking = runner.result(_cut_ranking(steps, parts, cut.width)[0]) if steps.data.validation else ranking_of(whole)
    parts |= ranking.parts
    cost = _cost(steps, featuriser, parts, whole, ranking.validation, whole_accuracy)
    trial = replace(whole.trial, answers=ranking.answers)
    return Fitted({"featuriser": featuriser} | parts, whole.facts | cost, whole.checkpoint, trial)


def _cost(
    steps: Steps,
    featuriser: File,
    parts: PartFiles,
    whole: Fitted,
    accuracy: dict[str, float],
    whole_accuracy: dict[str, float],
) -> dict[str, Any]:
    """Report what the limit has cost."""
    data = steps.data
    size = folder_bytes(data, [featuriser, *parts.values()]) - data.features.part.size
    whole_size = folder_bytes(data, whole.parts.values())
    return SizeCost(size, whole_size, accuracy.get("top1"), whole_accuracy.get("top1")).report(steps.runner)


def _table_room(steps: Steps, learned: Learned) -> int:
    """The bytes that the limit leaves for the three tables."""
    return (steps.settings.max_size or 0) - _fixed_bytes(steps, learned.extras)


def _fixed_bytes(steps: Steps, extras: Pending[PartFiles]) -> int:
    data, code = steps.data, steps.code
    by_class = (CLASS_BYTES + 2 * code.segments) * data.classes.count
    small = _SMALL_BYTES + (_FALLBACK_BYTES if data.features.vector_width else 0)
    biases = (steps.objective.bias_bytes << code.bits) * code.segments
    whole = folder_bytes(data, steps.runner.result(extras).values())
    return whole - _FEATURE_BYTES * data.features.width + by_class + small + biases


def _cut_parts(steps: Steps, learned: Learned, cut: _Cut) -> tuple[Pending[File], Pending[PartFiles]]:
    """Cut the featuriser, and pack the parts before the ranker to go with it."""
    submit = steps.runner.submit
    featuriser = submit(cut_featuriser, steps.data.features.part, cut.width)
    profiles = steps.runner.result(learned.profiles)
    entries = max(sum(block.entries for block in profiles), 1)
    blocks = [
        submit(pack_best_entries, block, featuriser, cut.entry_bytes * block.entries // entries) for block in profiles
    ]
    return featuriser, steps.parts(learned, packing=Packing(featuriser, cut.weighted, blocks))


def _cut_ranking(
    steps: Steps, parts: Pending[PartFiles], width: int
) -> tuple[Pending[Calibrated], list[Pending[Shard]]]:
    """Fit the ranker of parts that know only so many features, and give it with the shards that were cut for it."""
    data = steps.data
    cut = [
        steps.runner.submit(cut_shard, shard, data.features.part, width) for shard in data.validation or data.shards[:1]
    ]
    rows = replace(data, validation=cut) if data.validation else replace(data, shards=cut)
    return steps.ranking(judge(steps.runner, rows, parts)), cut


def _cut(steps: Steps, learned: Learned, room: int, shares: Shares) -> _Cut:
    width = min(int(shares.vocabulary * room) // (_FEATURE_BYTES + _CHANNEL_BYTES), steps.data.features.width)
    room -= (_FEATURE_BYTES + _CHANNEL_BYTES) * width
    all_entries = ENTRY_BYTES * sum(block.entries for block in steps.runner.result(learned.profiles))
    feature_bytes = _weight_bytes(steps)
    affordable = int(max(shares.scorer * room, room - 1.1 * all_entries)) // feature_bytes
    weighted = min(max(affordable, 1), steps.code.features, width)
    return _Cut(width, weighted, room - feature_bytes * weighted)


def _weight_bytes(steps: Steps) -> int:
    """The size of one feature's weights, with their scale."""
    return steps.code.padded_columns // 2 + 4


def _merit(validation: dict[str, Any]) -> float:
    """Top-1, with some top-5 to steady it."""
    return float(validation.get("top1", 0) + validation.get("top5", 0) / 4)


@stage("pack")
def pack_best_entries(work: Work, block: ProfileBlock, featuriser_file: File, room: int) -> File:
    """Pack the entries that are worth most, as many as fit in `room` bytes, of the features that a featuriser has."""
    featuriser = load_as(SparseFeaturiser, featuriser_file)
    profiles = block.read()
    centroids = profiles.entry_values(CENTROID)
    worth = entry_worth(profiles.starts, profiles.features, centroids, profiles.sizes, featuriser.shared)
    worth += np.float32(_EXPERT_WORTH) * np.abs(profiles.entry_values(EXPERT))
    known = profiles.features < featuriser.width
    profiles = replace(profiles.only(known), width=featuriser.width)
    worth = worth[known]

    count = min(room // ENTRY_BYTES, len(worth))
    while True:  # the long gaps are not known beforehand, and fewer entries leave more of them
        packed = PackedProfiles.of(profiles.only(largest_entries(np.array([0, len(worth)]), worth, count)[1]))
        if packed.entry_bytes <= room:
            return packed.save(work)
        count = int(0.998 * count * room / packed.entry_bytes)


@stage("pack")
def cut_featuriser(work: Work, featuriser_file: File, width: int) -> File:
    """Keep a featuriser's commonest features."""
    whole = load_as(SparseFeaturiser, featuriser_file)
    return replace(whole, keys=whole.keys[:width], idf=whole.idf[:width], shared=min(whole.shared, width)).save(work)


@stage("pack")
def cut_shard(work: Work, shard: Shard, featuriser_file: File, width: int) -> Shard:
    """Rewrite rows as the featuriser that has only so many features would make them."""
    rows = shard.read()
    features = load_as(SparseFeaturiser, featuriser_file).as_unseen(rows.features, width, width)
    return write_shard(work, rows._replace(features=features[:, :width]), shard.seen)
