import json

from pytest import approx

from tasks.generated import write_dense, write_sparse


def test_sparse_rows_get_one_trial_and_the_output_says_what_was_left_out(ecoc, tmp_path):
    rows = write_sparse(tmp_path / "rows", 5000, 20_000, 500)
    advice = json.loads(ecoc("advise", rows, "--json").stdout)
    (tried,) = advice["candidates"]
    assert advice["advised"] is None and tried["dimension"] < 1024 and advice["untried"][-2:] == [1536, 2048]
    assert tried["loss"]["measured"] == approx(advice["uncompressed"]["top1"] - tried["top1"], abs=0.01)
    assert tried["predicted_flips"] == approx(tried["measured_flips"], abs=0.04)
    assert (advice["survey_classes"], advice["survey_rows"]) == (167, approx(1500, abs=100))


def test_half_of_many_dense_rows_are_left_out(ecoc, tmp_path):
    said = ecoc("advise", write_dense(tmp_path / "rows", 30_000, 24, 10), "--tolerance", 100).stdout
    trained = int(said.partition("trained on ")[2].split()[0].replace(",", ""))
    assert trained == approx(12_000, abs=500)  # a tenth is for validation
    assert "not tried, to save time: 16;" in said and "(points of top-1): --compress 8" in said
