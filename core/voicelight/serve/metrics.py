"""What `/metrics` reports. No label holds anything that a client sent."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5)
_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.streams = Gauge("voicelight_streams", "Open evidence streams.", registry=registry)
        self.waiting = Gauge("voicelight_waiting", "Jobs waiting for a model.", ["model"], registry=registry)
        self.delay = Histogram(
            "voicelight_delay_seconds",
            "From joining a model's queue to its result.",
            ["model"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch = Histogram(
            "voicelight_batch_size", "Jobs in a model's run.", ["model"], buckets=_SIZES, registry=registry
        )
        self.refused = Counter(
            "voicelight_refused", "Requests and streams refused or cut off.", ["status"], registry=registry
        )
        self.declined = Counter(
            "voicelight_declined", "Asks that Smart Turn left to the caller.", registry=registry
        )
