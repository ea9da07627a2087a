import pytest

from tests.readers.outcome import read, read_at, refusal

CLEAN = [("pans", "steel pan"), ("lids", "glass lid"), ("pans", "poêle")]
TABLE = "label,text\npans,steel pan\nlids,glass lid\npans,poêle\n"

LAYOUTS = {
    "clean": lambda text, _: text,
    "capitals": lambda text, _: text.replace("label", "LABEL").replace("text", "Text"),
    "padding": lambda text, mark: text.replace(mark, f"  {mark} ").replace("\n", " \n"),
    "title": lambda text, _: "Spring catalogue, 2nd edition; text\n\n" + text,
    "title in cells": lambda text, mark: f"Catalogue{mark}\n{mark}\n{text}",
    "separator hint": lambda text, mark: f"sep={mark}\n{text}",
    "empty rows": lambda text, mark: text.replace("\n", f"\n\n{mark}\n  \n"),
    "trailing separators": lambda text, mark: text.replace("\n", f"{mark}{mark}\n"),
    "all quoted": lambda text, mark: ('"' + text.replace(mark, f'"{mark}"').replace("\n", '"\n"'))[:-1],
    "windows": lambda text, _: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    "old mac": lambda text, _: text.replace("\n", "\r"),
    "joined exports": lambda text, mark: text.replace("lids", f"\ufefflabel{mark}text\nlids"),
    "other order": lambda text, mark: "\n".join(mark.join(line.split(mark)[::-1]) for line in text.split("\n")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("separator", ",;\t|")
def test_layouts_read_as_the_clean_file(file, layout, separator):
    content = LAYOUTS[layout](TABLE.replace(",", separator), separator)
    for name in ("a.csv", "a.TSV", "a.txt"):
        assert read(file(name, content), sizes=(9, 2**20)).pairs == CLEAN


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_encodings_are_named_and_never_guessed(file, encoding):
    path = file("a.csv", TABLE.encode(encoding))
    assert read(path, encoding=encoding).pairs == CLEAN
    if encoding != "utf-8-sig":
        assert "--encoding" in refusal(path)


def test_an_unusual_separator_needs_its_option(file):
    path = file("a.csv", TABLE.replace(",", "~"))
    assert "--delimiter" in refusal(path)
    assert read(path, delimiter="~").pairs == CLEAN


def test_a_file_without_a_header_is_refused(file):
    message = refusal(file("a.csv", TABLE.partition("\n")[2]))
    assert "no column 'label' among 'pans', 'steel pan'" in message


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.234,5"], [1.5, 1234.5]),
        (["1.5", "1,234.5"], [1.5, 1234.5]),
        (["1 234,5", "1\u00a0000"], [1234.5, 1000]),
        (["1'234.5", "\u22122"], [1234.5, -2]),
        (["1,5E+2", "+3"], [150, 3]),
        (["TRUE", "false"], [1, 0]),
        (["$1,234.50", "-$2", "($3.25)"], [1234.5, -2, -3.25]),
        (["1,50 €", "2,25-"], [1.5, -2.25]),
        (["12.5%", "50 %"], [0.125, 0.5]),
    ],
)
def test_numbers_as_people_write_them(file, cells, values):
    path = file("a.csv", "label;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert read(path).features == [[value] for value in values]


def test_a_doubtful_decimal_mark_needs_its_option(file):
    path = file("a.csv", "label;x\na;1,250\nb;2\n")
    assert "line 2: column 'x': '1,250' may be a fraction or thousands" in refusal(path)
    assert read(path, decimal=",").features == [[1.25], [2]]
    assert read(path, decimal=".").features == [[1250], [2]]


@pytest.mark.parametrize(
    "cell", ["unknown", "#DIV/0!", "about 2", "-Infinity", "inf", "1e39", "1.2.3", "0x10", "(-2)", "$$2"]
)
def test_a_bad_number_is_refused_or_skipped_with_its_place(file, cell):
    path = file("a.tsv", f"Prices\n\nlabel\tx\na\t1\nb\t{cell}\nc\t3\n")
    assert "line 5: column 'x'" in refusal(path)
    outcome = read(path, skip_bad_rows=True)
    assert (outcome.pairs, outcome.skipped) == ([("a", [1]), ("c", [3])], 1)
    assert "line 5" in outcome.skipped_examples[0]


def test_what_stands_above_the_header_is_never_left_out_silently(file):
    assert "line 3 is the header" in read(file("a.csv", "Catalogue\n\n" + TABLE)).warnings[0]
    assert not read(file("a.csv", "\n\n" + TABLE)).warnings


def test_quotes_alone_are_a_row_of_a_single_column(file):
    assert read(file("a.csv", 'text\npan\n""\n\n  \nlid\n'), labelled=False).features == ["pan", "", "lid"]


def test_a_totals_row_is_warned_of(file):
    assert "the last row, 'Total'" in read(file("a.csv", "label,x\na,1\nb,2\nTotal,3\n")).warnings[0]
    assert not read(file("b.csv", "label,x\nTotal,3\na,1\n")).warnings


def test_so_is_one_that_has_no_text(file):
    assert "'Total'" in read(file("a.csv", "label,text,price\na,pan,2\nTotal,,2\n")).warnings[-1]
    assert not read(file("a.csv", "label,text\na,pan\ntotal,what do I owe\n")).warnings


def test_lines_are_counted_through_quoted_breaks(file):
    assert "line 5: expected 2 fields, found 3" in refusal(file("a.csv", 'label,text\na,"x\ny\nz"\nb,c,d\n'))


def test_an_unclosed_quote_never_swallows_rows(file):
    path = file("a.csv", 'label,text\na,"12 pan\nb,lid\nc,tin\n')
    assert "line 2" in refusal(path)
    assert "--quotes text" in refusal(path, skip_bad_rows=True)
    assert read(path, quotes="text").features == ['"12 pan', "lid", "tin"]


def test_tsv_from_a_spreadsheet_has_quoting(file):
    path = file("a.tsv", 'label\ttext\na\t"12"" pan"\nb\t"two\nlines"\n')
    assert read(path).features == ['12" pan', "two\nlines"]


def test_every_block_follows_the_layout_of_the_first_lines(file):
    path = file("a.tsv", "label\tx\n" + ("a\t1,5" + " " * 300 + "\n") * 1000 + "b\t1,250\n")
    assert read_at(path, 100_000).pairs[-2:] == [("a", [1.5]), ("b", [1.25])]


def test_a_blank_line_in_a_file_of_one_column_is_warned_of(file):
    gap = read(file("gap.csv", "width\n1\n\n3\n"), labelled=False)
    assert gap.features == [[1], [3]] and "blank lines are not rows" in gap.warnings[0]
    assert not read(file("end.csv", "width\n1\n3\n\n"), labelled=False).warnings


def test_a_row_of_empty_cells_is_warned_of_where_it_moves_others(file):
    gap = read(file("gap.csv", "id,text\n1,pan\n,\n3,lid\n"), labelled=False)
    assert gap.features == ["pan", "lid"] and "cells are all empty" in gap.warnings[0]
    assert not read(file("end.csv", "id,text\n1,pan\n3,lid\n,\n,\n"), labelled=False).warnings


def test_a_column_of_iso_dates_is_seconds_but_a_date_among_numbers_is_a_bad_row(file):
    dates = file("dates.csv", "label,day\na,1970-01-02\nb,\nc,1970-01-01 00:01:00\n")
    assert read(dates, numeric_columns=["day"]).features == [[86_400], [None], [60]]
    assert "'1970-01-02' is not a number" in refusal(file("odd.csv", "label,day\na,1\nb,2\nc,1970-01-02\n"))
    among_dates = file("odder.csv", "label,day\na,1970-01-02\nb,2\nc,1970-01-03\nd,\n")
    assert "line 3: column 'day': '2' is not a date" in refusal(among_dates, numeric_columns=["day"])
    assert read(among_dates, numeric_columns=["day"], skip_bad_rows=True).features == [[86_400], [172_800], [None]]


def test_rows_may_end_in_any_number_of_empty_cells(file):
    path = file("a.csv", 'label,text,\na,"x,"\nb,y,,"", \n,,,,\nc, "z, w",\n')
    assert read(path).pairs == [("a", "x,"), ("b", "y"), ("c", "z, w")]
    assert "line 2: expected 2 fields, found 3" in refusal(file("b.csv", "label,text,\na,x,y\n"))


@pytest.mark.parametrize("separator", ["§", "space"])
def test_any_character_may_be_the_separator(file, separator):
    text = 'label§text\na§"x§y"\n'.replace("§", " " if separator == "space" else "§")
    assert read(file("a.csv", text), delimiter=separator).pairs == [("a", text[-5:-2])]


def test_a_carriage_return_in_a_field_ends_no_row(file):
    path = file("a.tsv", "label\ttext\na\tpan\rb\tlid\nc\ttin\n")
    assert "line 2: a carriage return" in refusal(path)
    assert read(path, skip_bad_rows=True).pairs == [("c", "tin")]


@pytest.mark.parametrize("above", [0, 1, 40])
@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_data_row_never_replaces_the_header(file, above, gap):
    path = file("a.csv", "label,title\n" + "pans,wok\n" * above + gap + "Label,Text\nlids,cover\n")
    assert read(path, [2**20]).pairs == [("pans", "wok")] * above + [("Label", "Text"), ("lids", "cover")]


@pytest.mark.parametrize("text", ["title,brand\nwok,acme\ntext,id\n", "title\ntext\nwok\n"])
def test_nor_a_header_without_a_usual_name(file, text):
    assert len(read(file("a.csv", text), labelled=False).rows) == 2
