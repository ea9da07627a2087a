"""Take validation rows through the parts that come before a ranker, and keep what it is fitted to."""

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.label_sets import LabelSets, hits_of
from dask_ecoc.model.ranker import joined_signals
from dask_ecoc.recipes.shared.fitted import Judged
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage


@stage("calibrate")
def list_signals(work: Work, shard: Shard, part_files: list[File], table: ClassTable, names_only: bool) -> Judged:
    """List each row's candidate classes, with the signals that the parts give for them.

    With `names_only` no row is kept, which still tells a ranker that has no validation rows what its signals are.
    """
    rows = shard.read().take(slice(1)) if names_only else shard.read()
    batch = rows.batch(table.count)
    batch.shortlist = min(table.judged_shortlist, table.count)
    for file in part_files:  # they are large, so only one is held at a time
        load_part(file).apply(batch)
    names, start, values = joined_signals(batch.signals)
    by_row = {"values": values, "listed": batch.classes, "weights": rows.weights}
    if table.multi_label:
        by_row |= {"hits": hits_of(rows.classes, batch.classes), "labels": LabelSets.of(rows.classes).lengths}
    else:
        by_row |= {"classes": rows.classes}
    file = work.write_fields(names=names, start=start, **by_row)
    return Judged(file, 0 if names_only else shard.rows, shard.seen, table)
