"""Answers for Dask collections are lazy, and their graphs do not hold the model."""

import pickle

import cloudpickle
import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster, wait

from dask_ecoc import ECOCClassifier
from tests.estimator.samples import products

ROWS = products()
LABELS = ROWS.label.tolist()


@pytest.fixture(scope="module")
def classifier():
    return ECOCClassifier().fit(ROWS.text, ROWS.label)


@pytest.fixture
def texts():
    return dd.from_pandas(ROWS.text, npartitions=2)


def test_the_graph_does_not_hold_the_model_whichever_scheduler_computes_it(classifier, texts, scheduler):
    answers = classifier.predict(texts)  # before there is a client
    for current in (True, False):
        with Client(scheduler, set_as_default=current) as client:
            assert len(cloudpickle.dumps(answers)) < len(pickle.dumps(classifier)) / 2
            assert answers.compute(scheduler=client).tolist() == LABELS
            assert answers.compute(scheduler="threads").tolist() == LABELS
    assert answers.compute().tolist() == LABELS
    assert pickle.loads(cloudpickle.dumps(answers)).compute().tolist() == LABELS


def test_a_graph_can_be_sent_while_the_client_releases_earlier_results(classifier, texts, client):
    earlier = client.submit(int)
    with client.as_current(), client._refcount_lock:  # which Dask holds while it pickles a graph
        earlier.release()
        answers = client.compute(classifier.predict(texts))
    assert answers.result().tolist() == LABELS


def test_processes_outside_the_cluster_get_the_model_too(classifier, texts, client):
    with client.as_current():
        assert classifier.predict(texts).compute(scheduler="processes", num_workers=1).tolist() == LABELS


def test_answers_survive_the_loss_of_every_worker(classifier, texts):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        answers = classifier.predict(texts).persist()
        wait(answers)
        client.restart_workers(list(client.nthreads()))
        assert answers.compute().tolist() == LABELS


def test_fitting_again_does_not_change_lazy_answers(texts):
    classifier = ECOCClassifier().fit(ROWS.text, ROWS.label)
    answers = classifier.predict(texts)
    classifier.fit(ROWS.text, ROWS.number)
    assert answers.compute().tolist() == LABELS


def test_rows_of_no_fixed_order_are_warned_of(classifier):
    frame = dd.from_pandas(ROWS, npartitions=4).shuffle("shop")
    with pytest.warns(UserWarning, match="persist"):
        classifier.predict(frame.text)
    frame = frame.persist()
    assert classifier.predict(frame.text).compute().tolist() == frame.label.compute().tolist()


@pytest.mark.parametrize("row_groups", [False, True])
def test_answers_have_a_block_for_each_partition(classifier, row_groups, tmp_path):
    for start in range(0, 200, 50):
        ROWS[start : start + 50].to_parquet(tmp_path / f"{start:03}.parquet", index=False, row_group_size=25)
    whole = dd.read_parquet(tmp_path, split_row_groups=row_groups)
    for frame in (whole, whole[whole.shop > 5]):
        answers = classifier.predict(frame.text)
        assert answers.numblocks == (frame.npartitions,)
        answered = frame.assign(answer=answers).compute()
        assert answered.answer.tolist() == answered.label.tolist() == frame.label.compute().tolist()
