"""Words for the classes that a warm start adds. Existing classes keep theirs."""

from dataclasses import replace

import numpy as np

from dask_ecoc.codes.word_decoder import WordDecoder
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.kinds import load_part
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.recipes.grouped.decoder import GroupDecoder
from dask_ecoc.similarity.profiles import CENTROID
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage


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


def _nearest_words(outputs: Array, code: WordDecoder, most: int) -> Array | None:
    """For each row of outputs, the best word that fewer than `most` classes have. None if there is too little room."""
    sizes, chosen = np.bincount(code.messages, minlength=1 << code.bits), np.full(len(outputs), -1, np.int32)
    if np.maximum(most - sizes, 0).sum() < len(outputs):
        return None
    while len(waiting := np.flatnonzero(chosen < 0)):  # those whose choices all filled up choose again
        free, batch = np.flatnonzero(sizes < most).astype(np.int32), Batch(outputs=outputs[waiting])
        replace(code, messages=free, hard=False).apply(batch)
        for newcomer, choices in zip(waiting, free[batch.classes]):
            if len(choices := choices[sizes[choices] < most]):
                chosen[newcomer] = choices[0]
                sizes[choices[0]] += 1
    return chosen


@stage("assign")
def join_groups(work: Work, decoder_file: File, scorer: File, blocks: list[File], count: int, most: int) -> File | None:
    """In each segment, each new class joins its nearest group that has under `most` members."""
    decoder: GroupDecoder = load_part(decoder_file)
    first, segments = decoder.messages.shape
    outputs, added = _outputs(blocks, scorer, first, count).reshape(count - first, segments, -1), []
    for segment in range(segments):
        code = WordDecoder(decoder.bits, decoder.masks, decoder.messages[:, segment], hard=False)
        if (chosen := _nearest_words(outputs[:, segment], code, most)) is None:
            return None
        added.append(chosen)
    return replace(decoder, messages=np.vstack([decoder.messages, np.stack(added, axis=1)])).save(work)


@stage("assign")
def take_free_words(work: Work, decoder_file: File, scorer: File, blocks: list[File], count: int) -> File | None:
    """Each new class takes the free word that best matches its centroid, which lies near its neighbours' words."""
    decoder = load_part(decoder_file)
    if not isinstance(decoder, WordDecoder):
        return None
    chosen = _nearest_words(_outputs(blocks, scorer, len(decoder.messages), count), decoder, 1)
    return None if chosen is None else replace(decoder, messages=np.r_[decoder.messages, chosen]).save(work)
