"""What /metrics shows."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import prometheus_client
from prometheus_client.core import GaugeMetricFamily

from dask_ecoc.api.model import Model
from dask_ecoc.model.acceptance import policy_for
from dask_ecoc.model.track_record import Drift, counts_by_step
from dask_ecoc.serving.following import Follower
from dask_ecoc.settings.limits import USUAL_TARGETS

_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_RECENT_ROWS = 1000
_DRIFT = {
    "confidence": "Mean probability of recent rows' first answers.",
    "usual_confidence": "The same in the model's own record.",
    "drift": "Share of recent rows by which those probabilities have fallen below the record's.",
    "drifted": "1 if that is beyond chance, and enough to matter.",
}


class Metrics:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._recent = follower.model, deque[float](maxlen=_RECENT_ROWS)
        self.registry = registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=registry)
        requests = prometheus_client.Counter("ecoc_requests", "Requests to /predict.", ["status"], registry=registry)
        self.requests = {status: requests.labels(status) for status in (200, 400, 408, 413, 500, 503)}
        self.rows = prometheus_client.Counter("ecoc_rows", "Instances answered.", registry=registry)
        self.seconds = prometheus_client.Histogram(
            "ecoc_request_seconds", "Time taken by requests to /predict.", buckets=_SECONDS, registry=registry
        )
        version = prometheus_client.Gauge("ecoc_model_version", "Of the store; 0 for a folder.", registry=registry)
        version.set_function(lambda: follower.version or 0)
        trouble = prometheus_client.Gauge("ecoc_model_trouble", "1 if the model cannot be read.", registry=registry)
        trouble.set_function(lambda: bool(follower.trouble))
        registry.register(self)

    def watch(self, model: Model, probabilities: Iterable[float]) -> None:
        """Add the probabilities of some first answers to the recent ones. Each model is judged by its own."""
        if model is not self._recent[0]:
            self._recent = model, deque(maxlen=_RECENT_ROWS)
        self._recent[1].extend(probabilities)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Judge the recent rows, if the present model has answered any."""
        model, recent = self._recent
        if not model or not recent or model is not self._follower.model:
            return
        counts, record = counts_by_step(np.array(recent)), model._parts.track_record
        for name, value in Drift.of(counts, record)._asdict().items():
            if value is not None:
                yield GaugeMetricFamily(f"ecoc_{name}", _DRIFT[name], value)
        if record:
            shares = GaugeMetricFamily("ecoc_accepted", "Share of recent rows accepted.", labels=["target_precision"])
            for target in USUAL_TARGETS:
                shares.add_metric([str(target)], counts[policy_for(record, target).accepted :].sum() / counts.sum())
            yield shares
