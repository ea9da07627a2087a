"""JSON Lines, fastText, LIBSVM, XMC and Vowpal Wabbit, beyond the sample files."""

import pytest

from tests.readers.outcome import SAMPLES, read, refusal

KETTLE = 1632434077054828979  # saved models depend on this number
SOUND = {
    "libsvm": "svm_one_based.svm",
    "xmc": "xmc_header.txt",
    "vw": "vw_importance_tags.vw",
    "fasttext": "ft_plain.txt",
    "jsonl": "jsonl_string_labels.jsonl",
}
SAVED_AS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n"),
    "padding": lambda text: " " + text.replace("\n", " \t\n  "),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("format", SOUND)
def test_the_format_is_told_from_content_however_the_file_was_saved(file, format, saved):
    sample = SAMPLES / SOUND[format]
    outcome = read(file("data", SAVED_AS[saved](sample.read_text("utf-8"))))
    assert (outcome.report.format, outcome.rows) == (format, read(sample).rows)


@pytest.mark.parametrize(
    ("name", "good", "bad", "phrase"),
    [
        ("a.svm", "1 1:1", "1 -3:1", "'-3:1' is not a feature"),
        ("a.svm", "1 1:1", "1 1:1,5", "'1,5' is not a finite number"),
        ("a.svm", "1 1:1", "1 2 3:1", "expected a label and then index:value pairs"),
        ("a.svm", "1 1:1", "cat 3:1", "'cat' is not a class id"),
        ("a.svm", "1 1:1", "1 3:3e38 3:3e38", "a repeated feature's sum is out of range"),
        ("a.vw", "1 | a", "1 -2 | a", "weight -2"),
        ("a.vw", "1 | a", "1,2 | a", "several labels"),
        ("a.vw", "1 | a", "1 |n:1e30 a:1e30", "out of range"),
        ("a.txt", "__label__a pan", "__label__ pan", "no __label__ token"),
        ("a.txt", "__label__a pan", "__label__a\u00a0steel\u00a0pan", "no-break"),
        ("a.jsonl", '{"label": 1, "text": "x"}', '{"label": 1, "text": "x"', "one JSON object per line"),
        ("a.jsonl", '{"label": 1, "text": "x"}', "[" * 10_000, "one JSON object per line"),
        ("a.jsonl", '{"label": 1, "text": "x"}', '{"label": 1.5, "text": "x"}', "not a class id"),
        ("a.jsonl", '{"label": 1, "text": "x"}', '{"label": {}, "text": "x"}', "is not a label"),
        ("a.jsonl", '{"label": 1, "text": "x"}', '{"label": "\\ud83d", "text": "x"}', "surrogate"),
        ("a.jsonl", '{"label": 1, "features": [1]}', '{"label": 1, "features": [Infinity]}', "out of range"),
        ("a.jsonl", '{"label": 1, "features": [1]}', '{"label": 1, "features": [1, 2]}', "has 2 values"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_is_refused_or_skipped_with_its_line(file, name, good, bad, phrase):
    path = file(name, f"{good}\n\n{bad}\n{good}\n")
    sizes = (11, 2**20) if len(bad) < 100 else (5000, 2**20)
    message = refusal(path, sizes)
    assert "line 3: " in message
    assert phrase in message
    outcome = read(path, sizes, skip_bad_rows=True)
    assert (outcome.rows, outcome.skipped) == (read(file(name, f"{good}\n{good}\n")).rows, 1)
    assert message.startswith(outcome.skipped_examples[0])


def test_vw_tags_are_ids_and_named_features_never_change(file):
    outcome = read(file("a.vw", "1 'first |title kettle\n2 second| 7\n"))
    assert outcome.column("id") == ["first", "second"]
    assert outcome.features == [{KETTLE: 1}, {7: 1}]


def test_json_keys_match_in_any_case_and_order(file):
    path = file("a.jsonl", '{"Label": 1, "x": 1, "y": 2}\n{"Y": "4", "X": 3, "label": 2.0, "z": 9}\n')
    assert read(path, numeric_columns=["x", "y"]).pairs == [("1", [1, 2]), ("2", [3, 4])]


def test_an_index_beyond_the_xmc_header(file):
    assert "line 2: index 4 is beyond the header's 4 features" in refusal(file("a.txt", "1 4 2\n0 4:1\n"))


def test_plain_lines_are_texts_to_predict(file):
    assert read(file("a.txt", "steel pan\nglass lid, 28 cm\n"), labelled=False).features == [
        "steel pan",
        "glass lid, 28 cm",
    ]


def test_anonymous_features_are_numbered_as_vowpal_wabbit_does(file):
    values = range(1, 13)
    anonymous = " ".join(f":{value}" for value in values)
    named = " ".join(f"{place}:{value}" for place, value in enumerate(values))
    lines = ["1 | :0.5 20:1 :0 :2", f"1 |a {anonymous} |b:2 :3", f"1 |a {named} |b 0:6"]
    first, second, third = read(file("a.vw", "\n".join(lines))).features
    assert first == {0: 0.5, 2: 2, 20: 1}
    assert second == third
    assert "without a name" in refusal(file("b.vw", "1 | :red\n"))


def test_half_of_a_surrogate_pair_is_replaced_in_text(file):
    path = file("a.jsonl", '{"label": "a", "text": "pan \\ud83d \\ud83d\\ude00"}\n')
    assert read(path).features == ["pan \ufffd \U0001f600"]
