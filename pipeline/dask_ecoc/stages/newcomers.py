"""Words for the classes that a warm start adds. Existing classes keep theirs."""

from dataclasses import replace

import numpy as np

from dask_ecoc.arrays import Array
from dask_ecoc.decoding.groups import GroupDecoder
from dask_ecoc.decoding.hadamard import signs
from dask_ecoc.decoding.matrix import MatrixDecoder
from dask_ecoc.decoding.words import WordDecoder
from dask_ecoc.model.parts import Batch, apply_parts, load_part
from dask_ecoc.refine.profiles import CENTROID
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_NEAR_GROUPS = 8


def _outputs(blocks: list[File], scorer: File, first: int, count: int) -> Array:
    """What the columns, as trained so far, say of each new class's centroid."""
    outputs, part = None, load_part(scorer)
    for block in map(load_part, blocks):
        start = int(np.searchsorted(block.classes, first))
        centroids = block.column(CENTROID, slice(start, None))
        centroids.sort_indices()
        found = apply_parts([part], Batch(features=centroids)).outputs
        outputs = np.empty((count - first, found.shape[1]), np.float32) if outputs is None else outputs
        outputs[block.classes[start:] - first] = found
    return np.asarray(outputs)


def _nearest_with_room(near: Array, sizes: Array, most: int) -> Array | None:
    """For each row, the first of its choices that is not full; None if some row has none."""
    chosen = np.empty(len(near), np.int32)
    for row, choices in enumerate(near):
        if not len(choices := choices[sizes[choices] < most]):
            return None
        chosen[row] = choices[0]
        sizes[choices[0]] += 1
    return chosen


@stage("assign")
def join_groups(work: Work, decoder_file: File, scorer: File, blocks: list[File], count: int, most: int) -> File | None:
    """Each new class joins its nearest group that has under `most` members. None if that cannot be."""
    decoder: GroupDecoder = load_part(decoder_file)
    first, segments = decoder.messages.shape
    outputs, added = _outputs(blocks, scorer, first, count).reshape(count - first, segments, -1), []
    for segment in range(segments):
        used, sizes = np.unique(decoder.messages[:, segment], return_counts=True)
        batch = Batch(outputs=outputs[:, segment, : len(decoder.masks)], shortlist=_NEAR_GROUPS)
        MatrixDecoder(signs(used, decoder.masks), hard=False).apply(batch)
        if (chosen := _nearest_with_room(batch.classes, sizes, most)) is None:
            return None
        added.append(used[chosen])
    return replace(decoder, messages=np.vstack([decoder.messages, np.stack(added, axis=1)])).save(work)


@stage("assign")
def take_free_words(work: Work, decoder_file: File, scorer: File, blocks: list[File], count: int) -> File | None:
    """Each new class takes the free word that best matches its centroid. None if there are too few."""
    decoder = load_part(decoder_file)
    if not isinstance(decoder, WordDecoder) or count > 1 << decoder.bits:
        return None
    outputs = _outputs(blocks, scorer, len(decoder.messages), count)
    messages = np.r_[decoder.messages, np.full(len(outputs), -1, np.int32)]
    while len(waiting := np.flatnonzero(messages < 0)):  # where several want one word, the first gets it
        free = np.setdiff1d(np.arange(1 << decoder.bits, dtype=np.int32), messages)
        batch, taken = Batch(outputs=outputs[waiting - len(decoder.messages)]), np.zeros(len(free), bool)
        replace(decoder, messages=free, hard=False).apply(batch)
        for newcomer, choices in zip(waiting, batch.classes):
            if len(choices := choices[~taken[choices]]):
                messages[newcomer], taken[choices[0]] = free[choices[0]], True
    return replace(decoder, messages=messages).save(work)
