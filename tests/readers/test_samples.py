"""Each awkward sample file gives its right rows or its right refusal, at every block size."""

import pytest

from tests.readers.outcome import SAMPLES, read, refusal

FIRST, HASHED, UNLABELLED = {"first_label": True}, {"hash_features": True}, {"labelled": False}

ROWS = [
    ("svm_one_based.svm", {}, [("1", {1: 0.5, 3: 2}), ("2", {2: 1}), ("3", {1: 1, 4: 0.25})]),
    ("svm_zero_based_train.svm", {}, [("0", {0: 1, 2: 3}), ("1", {1: 2}), ("2", {0: 0.5, 3: 1})]),
    ("svm_zero_based_test.svm", {}, [("1", {1: 2}), ("0", {2: 3})]),
    ("svm_wider_test.svm", {}, [("1", {1: 2, 9: 5}), ("7", {2: 3})]),
    ("svm_comments.svm", {}, [("1", {1: 1, 2: 2}), ("2", {3: 1})]),
    ("svm_qid.svm", {}, [("1", {1: 1, 2: 0.5}), ("2", {3: 2})]),
    ("svm_unsorted.svm", {}, [("1", {2: 3, 4: 2, 5: 1}), ("2", {1: 4, 3: 1})]),
    ("svm_repeated.svm", {}, [("1", {2: 3.5, 3: 1}), ("2", {1: 2, 4: 1})]),
    ("svm_label_only.svm", {}, [("1", {1: 1}), ("2", {}), ("3", {}), ("1", {})]),
    ("svm_number_forms.svm", {}, [("1", {1: pytest.approx(0.001), 2: -250, 3: 0.5, 4: 5, 5: 2}), ("2", {2: 7})]),
    ("svm_crlf_bom.svm", {}, [("1", {1: 1, 2: 2}), ("2", {}), ("1", {3: 4})]),
    ("svm_bom_midfile.svm", {}, [("1", {1: 1}), ("1", {2: 1}), ("2", {3: 1})]),
    ("svm_whitespace.svm", {}, [("1", {1: 1, 2: 2}), ("2", {1: 3, 3: 1}), ("3", {2: 1})]),
    ("svm_empty.svm", {}, []),
    ("xmc_header.txt", {}, [("0", {0: 1, 2: 0.5}), ("3", {1: 2}), ("1", {3: 1})]),
    ("xmc_multilabel.txt", FIRST | {"skip_bad_rows": True}, [("0", {0: 1, 4: 1}), ("3", {2: 1})]),
    ("vw_plain.vw", {}, [("12", {1: 4, 6: 2}), ("3", {0: 1, 2: 1, 5: 2}), ("12", {})]),
    ("vw_importance_tags.vw", {}, [("1", {1: 1}), ("2", {2: 1}), ("3", {3: 1}), ("1", {4: 1})]),
    ("vw_unlabelled.vw", UNLABELLED, [(None, {1: 1, 2: 1}), (None, {3: 1})]),
    ("vw_crlf_bom_blank.vw", {}, [("0", {1: 1}), ("2", {2: 3}), ("1", {3: 1})]),
    ("vw_no_bar.vw", {"format": "libsvm"}, [("1", {1: 1, 2: 3}), ("2", {2: 1})]),
    ("svm_nan.svm", {}, [("1", {1: 1}), ("2", {1: 0.5, 2: None})]),
    ("vw_nan.vw", {}, [("1", {1: 1}), ("2", {1: None, 2: 1})]),
    ("csv_empty_number.csv", {}, [("a", [1, 2]), ("b", [None, 3])]),
    ("jsonl_is_array.jsonl", {}, [("a", "red cup"), ("b", "blue plate")]),
    ("csv_excel.csv", {}, [("a", [1, 0.5]), ("b", [0, 2])]),
    ("csv_semicolon.csv", {}, [("a", [1.5, 2]), ("b", [0.25, 3])]),
    ("csv_index_column.csv", {}, [("a", [1.5]), ("b", [2.5])]),
]

LABELS = [
    ("svm_label_spellings.svm", {}, ["1", "1", "1", "-1", "-1", "10", "10"]),
    ("svm_multilabel.svm", FIRST, ["1", "2", "4"]),
    ("svm_missing_label.svm", UNLABELLED, [None] * 3),
    ("ft_plain.txt", {}, ["tea-pots", "007", "7", "cafés"]),
    ("ft_label_last.txt", {}, ["clothes", "tools", "tools"]),
    ("ft_crlf_bom.txt", {}, ["a", "a", "b", "b"]),
    ("ft_multilabel.txt", FIRST, ["a", "a"]),
    ("ft_missing_label.txt", UNLABELLED, [None] * 3),
    ("ft_glued_label.txt", {}, ["toys,wooden", "toys,rag", "books,pocket"]),
    ("ft_unicode_breaks.txt", {}, ["a", "b"]),
    ("csv_na_labels.csv", {}, ["NA", "null", "None", "nan"]),
    ("csv_quoted_newlines.csv", {}, ["pans", "lids, glass", "pans"]),
    ("csv_title_case.csv", {}, ["pans", "lids", "pans"]),
    ("tsv_bare_quotes.tsv", {}, ["pans", "lids", "tins"]),
    ("jsonl_mixed_labels.jsonl", {}, ["12", "12b", "12"]),
    ("jsonl_layout.jsonl", {}, ["a", "b"]),
    ("jsonl_missing_label.jsonl", UNLABELLED, [None] * 3),
    ("jsonl_label_lists.jsonl", FIRST, ["a", "a"]),
]

REFUSALS = [
    ("svm_fractional_labels.svm", ["line 1:", "'0.37' is not a class id"]),
    ("svm_multilabel.svm", ["line 2:", "several labels", "--first-label"]),
    ("svm_multilabel_spaces.svm", ["line 2:", "several labels"]),
    ("svm_missing_label.svm", ["line 2:", "no label"]),
    ("svm_overflow_value.svm", ["line 2:", "feature 3", "out of range"]),
    ("svm_big_index.svm", ["line 2:", "5000000000", "4294967295", "--hash-features"]),
    ("svm_cut_short.svm", ["line 2:", "'3:' has no value"]),
    ("svm_glued_pairs.svm", ["line 2:", "1:2.5e-012:0.75"]),
    ("xmc_multilabel.txt", ["line 2:", "several labels"]),
    ("xmc_short.txt", ["says 5 rows, found 2"]),
    ("vw_label_touches_bar.vw", ["line 1:", "no label", "space before the bar"]),
    ("vw_unlabelled.vw", ["line 1:", "no label"]),
    ("vw_stray_colon.vw", ["line 2:", "opens:09:30"]),
    ("vw_cost_sensitive.vw", ["line 1:", "cost-sensitive"]),
    ("vw_no_bar.vw", ["line 1:", "no bar", "LIBSVM"]),
    ("ft_multilabel.txt", ["line 2:", "several labels"]),
    ("ft_missing_label.txt", ["line 2:", "no __label__ token"]),
    ("csv_empty_label.csv", ["line 3:", "'label' is empty"]),
    ("csv_ragged.csv", ["line 3:", "expected 2 fields, found 3"]),
    ("csv_latin1.csv", ["not UTF-8", "--encoding"]),
    ("jsonl_missing_label.jsonl", ["line 2:", "'label'"]),
    ("jsonl_label_lists.jsonl", ["line 2:", "several labels"]),
    ("jsonl_length_mismatch.jsonl", ["line 2:", "2 indices but 1 value"]),
]


@pytest.mark.parametrize(("name", "options", "expected"), ROWS, ids=[case[0] for case in ROWS])
def test_rows(name, options, expected):
    assert read(SAMPLES / name, **options).pairs == expected


@pytest.mark.parametrize(("name", "options", "expected"), LABELS, ids=[case[0] for case in LABELS])
def test_labels(name, options, expected):
    assert read(SAMPLES / name, **options).labels == expected


@pytest.mark.parametrize(("name", "phrases"), REFUSALS, ids=[case[0] for case in REFUSALS])
def test_refusals(name, phrases):
    message = refusal(SAMPLES / name)
    assert [phrase for phrase in phrases if phrase not in message] == []


@pytest.mark.parametrize(
    ("name", "label_of", "header", "classes"),
    [
        ("svm_big_labels.svm", lambda line: line.split()[0], 0, 4),
        ("csv_label_strings.csv", lambda line: line.split(",")[0], 1, 5),
        ("jsonl_string_labels.jsonl", lambda line: line.split('"')[3], 0, 4),
    ],
)
def test_labels_are_spelled_as_in_the_file(name, label_of, header, classes):
    spelled = [label_of(line) for line in (SAMPLES / name).read_text().splitlines()[header:]]
    assert read(SAMPLES / name).labels == spelled
    assert len(set(spelled)) == classes


def test_labels_after_the_first_are_never_features():
    outcome = read(SAMPLES / "svm_multilabel_spaces.svm", **FIRST)
    assert not {5, 8} & outcome.features[1].keys()


def test_a_line_without_a_label_keeps_its_first_feature():
    assert read(SAMPLES / "svm_missing_label.svm", **UNLABELLED).features[1] == {2: 1, 3: 1}


def test_a_hashed_index_does_not_wrap_onto_a_small_one():
    outcome = read(SAMPLES / "svm_big_index.svm", **HASHED)
    assert len(outcome.rows) == 2
    assert max(outcome.features[1]) >= 2**32


def test_a_skipped_row_is_reported_with_its_line():
    outcome = read(SAMPLES / "xmc_multilabel.txt", first_label=True, skip_bad_rows=True)
    assert outcome.skipped == 1
    assert "xmc_multilabel.txt, line 3: no label" in outcome.skipped_examples[0]


def test_importance_is_the_weight():
    assert read(SAMPLES / "vw_importance_tags.vw").column("weight") == [2.5, 1, 0.5, 1]


def test_namespaces_keep_features_apart():
    first, second = read(SAMPLES / "vw_namespaces.vw").features
    assert (sorted(first.values()), list(second.values())) == ([0.5, 1, 2], [2])
    assert not first.keys() & second.keys()


def test_a_number_that_touches_the_bar_is_a_namespace():
    outcome = read(SAMPLES / "vw_no_space_after_bar.vw")
    assert list(outcome.features[0].values()) == [2]
    assert 6 not in outcome.features[0]
    assert outcome.features[1] == {3: 2, 6: 1}
    assert "namespace" in outcome.warnings[0]


def test_a_word_after_a_colon_is_part_of_the_name():
    first, second = read(SAMPLES / "vw_string_values.vw").features
    assert (list(first.values()), list(second.values())) == ([1, 1, 1], [1])
    assert not first.keys() & second.keys()


def test_the_label_token_is_never_text():
    assert not any("label" in text for text in read(SAMPLES / "ft_label_last.txt").features)
    assert read(SAMPLES / "ft_crlf_bom.txt").features[2] == ""


def test_glued_labels_are_warned_of():
    assert "every class has a single row" in read(SAMPLES / "ft_glued_label.txt").warnings[0]


def test_a_late_fraction_is_kept():
    pairs = read(SAMPLES / "csv_late_float.csv").pairs
    assert (len(pairs), pairs[-1]) == (41, ("c", [0.5]))


def test_a_named_encoding_gives_every_row():
    lines = (SAMPLES / "csv_latin1.csv").read_text("latin-1").splitlines()[1:]
    assert read(SAMPLES / "csv_latin1.csv", encoding="latin-1").pairs == [tuple(line.split(",")) for line in lines]
