import gzip
import json

import pandas as pd
import pytest

from dask_ecoc.errors import InputError
from dask_ecoc.readers.class_file import read_class_file
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.settings.reading import ReadOptions

CLEAN = 'label,parent,name,text\n1,,Food,\n11,1,Crème,"Thick, sweet"\n12,1,Bread,\n'
EXPECTED = [
    {"label": "1", "name": "Food", "text": "", "parent": -1},
    {"label": "11", "name": "Crème", "text": "Thick, sweet", "parent": 0},
    {"label": "12", "name": "Bread", "text": "", "parent": 0},
]
FRAME = pd.DataFrame(
    {
        "label": [12, 1, 11],
        "parent": [1, None, 1],
        "name": ["Bread", "Food", "Crème"],
        "text": [None, None, "Thick, sweet"],
    }
)


def read(path, **options):
    return read_class_file(list_sources([str(path)]), ReadOptions(**options))


def written(tmp_path, text, name="classes.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


SAVERS = {
    "clean.csv": lambda path: path.write_text(CLEAN, "utf-8"),
    "excel.csv": lambda path: path.write_text(CLEAN.replace("label", " Label "), "utf-8-sig", newline="\r\n"),
    "null.csv": lambda path: path.write_text(CLEAN.replace("1,,Food", "1,NULL, Food "), "utf-8"),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "pandas.csv": FRAME.to_csv,
    "pandas.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "pandas.parquet": FRAME.to_parquet,
    "pandas.feather": FRAME.to_feather,
    "pandas.json": lambda path: FRAME.to_json(path, orient="records"),
    "pandas.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_same_table(tmp_path, name):
    SAVERS[name](tmp_path / name)
    table, report = read(tmp_path / name)
    assert table.to_pylist() == EXPECTED
    assert not report.warnings


def test_only_the_options_that_suit_any_file_are_shared(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, "cp1252")
    table, _ = read(tmp_path / "a.csv", encoding="cp1252", label_column="code", text_columns=("title",), format="vw")
    assert table.to_pylist() == EXPECTED


def test_a_json_key_may_first_come_late(tmp_path):
    records = [{"label": f"c{n:06d}", "name": "x" * 100} for n in range(30_000)] + [{"label": "z", "Parent": "c000007"}]
    table, _ = read(written(tmp_path, "\n".join(map(json.dumps, records)), "a.jsonl"))
    assert table["parent"][-1].as_py() == 7


def test_a_parent_may_be_in_another_part(tmp_path):
    written(tmp_path, "label,parent\nb,a\n", "1.csv")
    written(tmp_path, "label,name\na,Top\n", "2.csv")
    assert read(tmp_path)[0]["parent"].to_pylist() == [-1, 0]


def test_a_column_that_is_not_read_is_named(tmp_path):
    _, report = read(written(tmp_path, "label,name,description\na,A,long\n"))
    assert "not using 'description'" in report.warnings[0]


DEEP = "label,parent\nn0,\n" + "".join(f"n{n + 1},n{n}\n" for n in range(32))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('label,name\nb,"two\nlines"\na,A\nb,B\n', r"line 5: the label 'b' is listed again; it is also at .*line 2"),
        ("label,parent\na,\nc,a\nb,x\n", "line 4: the parent 'x' is not a label"),
        ("label,parent\nz,\na,b\nb,c\nc,b\n", r"line [45]: the parents form a cycle: '[bc]' -> '[bc]' -> '[bc]'"),
        ("label,parent\na,\nb,b\n", "line 3: the parents form a cycle: 'b' -> 'b'"),
        (DEEP, "line 2: the taxonomy under 'n0' has over 32 levels"),
        ("label,name\na,A\n,B\n", "line 3: no label"),
        ("code,name\na,A\n", "no column 'label' among 'code', 'name'"),
        ("label,title\na,A\n", "needs a column 'name', 'text' or 'parent'"),
        ("label,name\n", "has no rows"),
        ("", "has no rows"),
    ],
)
def test_a_fault_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, text))


def test_the_deepest_taxonomy_is_taken(tmp_path):
    assert len(read(written(tmp_path, DEEP.rpartition("n32")[0]))[0]) == 32


def test_a_format_without_columns_is_refused(tmp_path):
    with pytest.raises(InputError, match="must be a table with named columns, not libsvm"):
        read(written(tmp_path, "1 2:3\n", "a.libsvm"))
