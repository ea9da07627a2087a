"""Notice a class that was renamed without a word: it gets no more rows, and a young one gets rows just like them.

Its old rows stay in the input, so it would go on being predicted, and the gate would see little wrong.
"""

import numpy as np

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.jobs.saved_model import SavedModel, model_classes, model_parts
from dask_ecoc.model.classes import UNKNOWN
from dask_ecoc.model.label_sets import LabelSets
from dask_ecoc.model.ranking import rank
from dask_ecoc.readers.faults import shown
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_ANSWERS = 5  # of a row that are looked at, since it may have several labels
_SURE = 0.8  # the probability from which a row is taken for one of a class
_LEAST_ROWS = 3
_LEAST_SHARE = 0.25  # of the young class's added rows
_EXAMPLES = 3


def note_successors(runner: Runner, current: SavedModel, new: SavedModel, added: Parsed) -> None:
    """Look through the rows that the `new` version has and the `current` one lacks."""
    if not added.parts:
        return
    answered = [runner.submit(answer_young_rows, current, new, part) for part in added.parts]
    count, examples = runner.result(runner.submit(find_successors, current, new, answered))
    if count:
        runner.note(
            f"{count:,} class{'es get' if count > 1 else ' gets'} no new rows, while rows just like the old ones come "
            f"under another label: {', '.join(examples)}{', ...' * (count > _EXAMPLES)}. If that is a renaming or a "
            "merge, list it in a `rename` table under [input], or the old label is predicted for as long as it has rows"
        )


@stage("gate")
def answer_young_rows(work: Work, current: SavedModel, new: SavedModel, part: RowFile) -> File:
    """Pair the young classes of rows with the current version's sure answers. A young class has at least doubled."""
    parts, after, rows = model_parts(current), model_classes(new), part.read_weighted()
    earlier = np.append(parts.classes.counts, 0)[parts.classes.numbers(after.strings)]  # the last is for UNKNOWN
    truth = LabelSets.of(after.truth(rows["label"]))
    young = truth.only((truth.classes != UNKNOWN) & (after.counts >= 2 * earlier)[truth.classes])
    places, which = np.unique(young.rows, return_inverse=True)
    ranking = rank(parts, rows.take(places), _ANSWERS)
    entries, ranks = np.nonzero(ranking.probabilities[which] >= _SURE)
    pairs = np.stack([ranking.classes[which[entries], ranks], young.classes[entries]], axis=1)
    alive = np.unique(LabelSets.of(parts.classes.truth(rows["label"])).classes)
    return work.write_fields(pairs=pairs, young=young.classes, alive=alive)


@stage("gate")
def find_successors(work: Work, current: SavedModel, new: SavedModel, answered: list[File]) -> tuple[int, list[str]]:
    """Count the classes that seem to have a successor, and describe the clearest cases."""
    saved = [read_fields(file) for file in answered]
    pairs, young, alive = (np.concatenate([each[name] for each in saved]) for name in ("pairs", "young", "alive"))
    pairs, votes = np.unique(pairs[~np.isin(pairs[:, 0], alive)], axis=0, return_counts=True)
    rows = np.bincount(young)[pairs[:, 1]]
    order = np.argsort(-votes * votes / rows, kind="stable")
    order = order[((votes >= _LEAST_ROWS) & (votes >= _LEAST_SHARE * rows))[order]]
    best = order[np.sort(np.unique(pairs[order, 0], return_index=True)[1])]
    before, after = model_classes(current).strings, model_classes(new).strings
    examples = [
        f"{shown(before[old].as_py())} -> {shown(after[heir].as_py())} ({votes[place]:,} of {rows[place]:,} rows)"
        for place, (old, heir) in zip(best[:_EXAMPLES], pairs[best])
    ]
    return len(best), examples
