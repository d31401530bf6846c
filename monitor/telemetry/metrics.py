"""This replica's own Prometheus metrics. Those read from the database are in `health.gauges`."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

PREFIX = "drift_monitor"
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(namespace=PREFIX, registry=self.registry)
        self.samples = self._counter("samples", "Samples scored by this replica.", "stream")
        self.windows = self._counter("windows", "Windows stored by this replica.", "stream")
        self.rejections = self._counter(
            "rejected_records", "Records rejected by this replica.", "stream", "cause"
        )
        self.rejected_rows = self._counter(
            "rejected_rows", "Rows left out of records whose other rows counted.", "stream"
        )
        self.unscored = self._counter(
            "unscored_records", "Records lost to retention or sampled out.", "stream", "reason"
        )
        self.deliveries = self._counter(
            "deliveries", "Attempts to deliver a message.", "destination", "result"
        )
        self.failures = self._counter("failures", "Failed turns of a worker or a job.", "task")
        self.reloads = self._counter("reloads", "Reloads of the config.", "result")
        self.stage = Histogram(
            "stage_seconds",
            "Time taken by each stage.",
            ("stream", "stage"),
            namespace=PREFIX,
            registry=self.registry,
            buckets=_SECONDS,
        )
        self.leader = self._gauge("leader", "1 while this replica is the controller.")
        self.ready = self._gauge("ready", "1 while this replica passes its readiness probe.")
        self.reload_ok = self._gauge("last_reload_successful", "0 after a refused reload.")
        self.reload_ok.set(1)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(name, text, labels, namespace=PREFIX, registry=self.registry)

    def _gauge(self, name: str, text: str) -> Gauge:
        return Gauge(name, text, namespace=PREFIX, registry=self.registry)
