"""Index and rivals: the inverted index of the profiles, and the classes that it mistakes each training row for."""

from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.shared.examples import Rivals
from dask_ecoc.recipes.shared.profiles import assembled
from dask_ecoc.similarity.index import Index
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

RIVALS = 12
_LATE_RIVALS = 2
_BUDGET = 1500  # postings read for a row


@stage("index")
def make_index(work: Work, blocks: list[File], first_class: int) -> File:
    """Index the profiles of the classes from `first_class` on."""
    return Index.of(assembled(blocks), first=first_class).save(work)


@stage("rivals")
def find_rivals(work: Work, shard: Shard, index: File) -> Rivals:
    """Find each row's rivals: the wrong classes that the index scores highest."""
    rows = shard.read()
    classes, scores = load_as(Index, index).search(rows.features, RIVALS + 1, _BUDGET)
    classes[classes == rows.classes[:, None]] = NO_CLASS
    return Rivals(shard, (work.write_fields(classes=classes, floors=scores.min(axis=1)),))


@stage("rivals")
def add_rivals(work: Work, old: Rivals, index_of_new_classes: File) -> Rivals:
    """New classes become rivals of the old rows that they match better than the weakest rival so far."""
    floors = read_fields(old.files[0])["floors"]
    index = load_as(Index, index_of_new_classes)
    classes, _ = index.search(old.shard.read().features, _LATE_RIVALS, _BUDGET // 16, floors)
    return Rivals(old.shard, (*old.files, work.write_fields(classes=classes)))
