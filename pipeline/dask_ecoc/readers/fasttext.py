"""fastText: a line of words, in which any word that starts with `__label__` is a label."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.kernels.arrays import offsets_of
from dask_ecoc.readers.arrow_types import lengths_of, lists_of, mask_of
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.labels import LabelForm
from dask_ecoc.readers.lines import lines_of, read_lines
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.rows import Batch

LABEL_PREFIX = "__label__"
_NO_LABEL = f"no {LABEL_PREFIX} token; if the file is not fastText, name its format with --format"
_SWALLOWED_TEXT = "a no-break or wide space does not end a label, so the row has no text; use an ordinary space"


def read_fasttext(reading: Reading) -> Iterator[pa.Table]:
    for first_line, text in read_lines(reading):
        lines = pc.ascii_trim_whitespace(lines_of(text))
        numbers = np.flatnonzero(mask_of(pc.not_equal(lines, "")))
        by_line = pc.ascii_split_whitespace(lines.take(numbers))
        words = by_line.flatten()
        offsets = offsets_of(lengths_of(by_line))
        is_label = mask_of(pc.starts_with(words, LABEL_PREFIX))
        label_offsets = np.searchsorted(np.flatnonzero(is_label), offsets)
        other_words = pa.ListArray.from_arrays(offsets - label_offsets, words.filter(~is_label))
        batch = Batch(Faults(len(numbers)), text=pc.binary_join(other_words, " "))
        if reading.labelled:
            names = pc.utf8_slice_codeunits(words.filter(is_label), len(LABEL_PREFIX))
            labels = pa.ListArray.from_arrays(label_offsets, names)
            of_folder = reading.partition(reading.options.label_column, first_line + numbers)
            labels = pc.if_else(lengths_of(labels) > 0, labels, lists_of(np.ones(len(labels), int), of_folder))
            batch.labels = LabelForm(reading.options).read(labels, batch.faults, _NO_LABEL)
            has_space = np.diff(offsets_of(mask_of(pc.match_substring_regex(names, r"\pZ")))[label_offsets]) > 0
            batch.faults.add(has_space & (lengths_of(other_words) == 0), lambda _: _SWALLOWED_TEXT)
            if mask_of(pc.match_substring(names, ",")).all() and 1 < len(names) == len(names.unique()):
                reading.warn("every class has a single row and a comma; a label ends only at a space")
        elif not is_label.any() and len(numbers):
            _warn_of_plain_lines(reading, has_gaps=numbers[-1] >= len(numbers))
        yield reading.finish(batch, first_line + numbers)


def _warn_of_plain_lines(reading: Reading, has_gaps: bool) -> None:
    """Nothing tells such lines from a table whose header is unknown, and either fault shifts the results."""
    if not reading.options.format:
        reading.warn(
            "each line is read as one text, the first too; if it is a table, give --format csv and --text-columns, "
            "and if not, --format fasttext"
        )
    if has_gaps:
        reading.warn("blank lines are not rows, and get no result")
