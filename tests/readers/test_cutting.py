"""Compressed text and quoted CSV are cut into blocks, which give what reading the whole file gives."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile
from contextlib import suppress
from itertools import accumulate

import numpy as np
import pytest

from dask_ecoc import InputError
from dask_ecoc.readers.cutting import ROW_START, csv_states
from dask_ecoc.readers.formats import plan_blocks, read_rows
from dask_ecoc.readers.lines import read_lines
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.reading import Reading
from dask_ecoc.settings.reading import ReadOptions
from tests.readers.outcome import keeper, read, read_at, refusal

WHOLE = 2**26


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("rows", content)
    return archive.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lambda text: lzma.compress(text, preset=0), "zip": zipped}
FORMATS = {  # a header, a row, and a bad row
    "vw": ("", "{0} 'é{0} |a x:{0} y\n", "1 no bar\n"),
    "svm": ("", "{0} 1:{0} # note\r\n", "1 2:x\n"),
    "xmc.txt": ("\n42 9 50\n", "{0} 8:{0}\n", "1 9:1\n"),
    "txt": ("", "__label__{0} 北京 {0}\n\n", "no label\n"),
    "jsonl": ("", '{{"label": {0}, "text": "é {0}"}}\n', "{\n"),
    "tsv": ("label\ttext\n", '{0}\t12" pan {0}\n', "\tpan\n"),
    "csv": ('a "title\n\nlabel,text\n', '{0},"a\n{0},""b""\n"\n', '1,"a"b"\n'),
}


@pytest.mark.parametrize("compression", PACKERS)
@pytest.mark.parametrize("suffix", FORMATS)
def test_blocks_of_an_archive_give_the_same_rows_and_messages(file, suffix, compression):
    header, row, bad = FORMATS[suffix]
    rows = [row.format(number) for number in range(1, 41)]
    text = "".join([header, *rows[:25], bad, *rows[25:], bad])
    path = file(f"a.{suffix}.{compression}", PACKERS[compression](text.encode()))
    cut = read_at(path, 40, skip_bad_rows=True)
    assert cut.blocks > 2
    assert (cut.labels, cut.skipped) == (list(map(str, range(1, 41))), 2)
    assert cut == read_at(path, WHOLE, skip_bad_rows=True)
    line = text[: text.index(rows[25])].count("\n")
    assert f"line {line}:" in refusal(path, (40, WHOLE))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("label,x\n" + "pan,1\n" * 20 + "Total,20\n", "the last row, 'Total'"),
        ("text\npan\nlid\n\nwok\npot\n", "blank lines are not rows"),
    ],
)
def test_a_warning_is_given_wherever_the_cuts_fall(file, text, warning):
    path = file("a.csv.gz", gzip.compress(text.encode()))
    for size in range(1, 12):
        assert any(warning in each for each in read_at(path, size, labelled="label" in text).warnings)


def slow_row_ends(lines, delimiter):
    """Give the numbers of the lines after which Python's reader starts a row."""
    plain = [line.lstrip("\ufeff").replace("\r\n", "\n") for line in lines]
    reader = csv.reader([*plain, "\n"], delimiter=delimiter, skipinitialspace=True, strict=True)
    ends = []
    while reader.line_num <= len(lines):
        with suppress(csv.Error):
            next(reader)
        ends.append(reader.line_num - 1)
    return ends[:-1]


@pytest.mark.parametrize("delimiter", ",\t ")
def test_rows_end_where_pythons_reader_ends_them(delimiter):
    chance = random.Random(delimiter)
    for _ in range(1000):
        lines = [
            "".join(chance.choices(f'""",{delimiter} a\r\ufeff！', k=chance.randint(0, 5))) + "\n" for _ in range(6)
        ]
        text = "".join(lines).encode()
        found = csv_states(text, delimiter, quoted=True)[np.frombuffer(text, np.uint8) == ord("\n")] == ROW_START
        assert np.flatnonzero(found).tolist() == slow_row_ends(lines, delimiter), lines


def test_plain_csv_with_line_breaks_in_quotes_is_cut(file):
    path = file("a.csv", "label,text\n" + 'pan,"steel\nlid,glass"\n' * 9)
    assert read(path).pairs == [("pan", "steel\nlid,glass")] * 9
    assert read_at(path, 1).blocks == 9


@pytest.fixture(scope="module")
def numbers():
    """Give about 3 MB of LIBSVM."""
    values = np.random.default_rng(0).integers(1000, size=(16_000, 20)).tolist()
    layout = "1 " + " ".join(f"{index}:0.{{}}" for index in range(20)) + "\n"
    return "".join(layout.format(*row) for row in values).encode()


def in_members(text):
    """Compress as bgzip does, and pad the end as a tape does."""
    return b"".join(gzip.compress(text[at : at + 60_000], 1) for at in range(0, len(text), 60_000)) + bytes(99)


def planned(path):
    (source,) = list_sources([str(path)])
    return plan_blocks(source, ReadOptions(), 2**18, keeper(path.parent / "kept"))


def text_of(block):
    return b"".join(text for _, text in read_lines(Reading(block, ReadOptions(), True)))


@pytest.mark.parametrize("compress", [lambda text: gzip.compress(text, 1), in_members], ids=["one member", "many"])
def test_the_blocks_of_an_archive_need_only_their_own_copies(file, numbers, compress):
    path = file("a.svm.gz", compress(numbers))
    blocks = planned(path)
    path.unlink()
    texts = list(map(text_of, blocks))
    assert len(blocks) > 2 and b"".join(texts) == numbers
    assert [block.lines_before for block in blocks[1:]] == [*accumulate(text.count(b"\n") for text in texts[:-1])]
    assert sum(kept.stat().st_size for kept in (path.parent / "kept").iterdir()) < len(numbers) / 2


def test_blocks_that_locate_their_rows_do_not_read_what_stands_before_them(file):
    path = file("a.svm", "1 1:1\n" * 100)
    options = ReadOptions().serving(locates_rows=True)
    last = plan_blocks(*list_sources([str(path)]), options, 60)[-1]
    path.write_bytes(b" " * (last.start - 1) + path.read_bytes()[last.start - 1 :])  # it now has no lines
    (rows,) = read_rows(Reading(last, options, True))
    assert rows["line"].to_pylist() == list(range(91, 101))


DAMAGES = {
    "cut short": lambda data: data[: len(data) * 3 // 4],
    "without its end": lambda data: data[:-3],
    "changed": lambda data: data[:-9000] + bytes(20) + data[-8980:],
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("compression", PACKERS)
def test_a_damaged_archive_is_refused_before_it_is_parsed(file, numbers, compression, damage):
    path = file(f"a.svm.{compression}", DAMAGES[damage](PACKERS[compression](numbers[:1_200_000])))
    (source,) = list_sources([str(path)])
    with pytest.raises(InputError, match=rf"a\.svm\.{compression}: the file is damaged or cut short: \w"):
        plan_blocks(source, ReadOptions(), 2**16, keeper(path.parent / "kept"))


def test_an_endless_row_ends_the_first_pass(file):
    path = file("a.svm.gz", gzip.compress(b"1 1:1\n" * 9) + gzip.compress(b"1:1 " * 2**18) * 100 + b"never reached")
    assert "line 10: the line is longer than the limit" in refusal(path, (1000,))
