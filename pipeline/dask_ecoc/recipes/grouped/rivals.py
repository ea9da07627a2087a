"""Refine: the index, each row's rivals, and each class's expert."""

from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.model.kinds import load_part
from dask_ecoc.recipes.grouped.experts import train_experts
from dask_ecoc.recipes.grouped.signals import Channels
from dask_ecoc.recipes.shared.examples import Rivals, gather_examples
from dask_ecoc.recipes.shared.profiles import assembled
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.profiles import EXPERT, Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

RIVALS = 12
_LATE_RIVALS = 2
_BUDGET = 1500  # postings read for a row


@stage("index")
def make_index(work: Work, blocks: list[File], first_class: int) -> File:
    return Index.of(assembled(blocks), first=first_class).save(work)


@stage("index")
def make_channels(work: Work, featuriser_file: File) -> File:
    featuriser = load_part(featuriser_file)
    return Channels.of(featuriser.keys, featuriser.text).save(work)


@stage("rivals")
def find_rivals(work: Work, shard: Shard, index: File) -> Rivals:
    rows = shard.read()
    classes, scores = load_part(index).search(rows.features, RIVALS + 1, _BUDGET)
    classes[classes == rows.classes[:, None]] = NO_CLASS
    return Rivals(shard, (work.write_fields(classes=classes, floors=scores.min(axis=1)),))


@stage("rivals")
def add_rivals(work: Work, old: Rivals, index_of_new_classes: File) -> Rivals:
    """New classes become rivals of the old rows that they match better than the weakest rival so far."""
    floors = read_fields(old.files[0])["floors"]
    classes, _ = load_part(index_of_new_classes).search(old.shard.read().features, _LATE_RIVALS, _BUDGET // 16, floors)
    return Rivals(old.shard, (*old.files, work.write_fields(classes=classes)))


@stage("experts")
def expert_block(work: Work, block: File, rivals: list[Rivals], class_count: int) -> File:
    """The block of profiles again, with its experts."""
    profiles: Profiles = load_part(block)
    profiles.set_column(EXPERT, train_experts(profiles, *gather_examples(rivals, profiles.classes, class_count)))
    return profiles.save(work)
