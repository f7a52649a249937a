"""A call's figures for OpenTelemetry. They hold no words, and go nowhere until an SDK is set up."""

import time

from opentelemetry import metrics, trace

from voicelight.control import commands as cmd
from voicelight.latency import Latency
from voicelight.observe.eventlog import Record, type_name

_tracer = trace.get_tracer("voicelight")
_meter = metrics.get_meter("voicelight")
_latency = _meter.create_histogram(
    "voicelight.turn.latency",
    "s",
    "From the end of the caller's speech to the reply's first audio, by stage",
    explicit_bucket_boundaries_advisory=[0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0],
)
_decisions = _meter.create_counter("voicelight.decisions", "{decision}", "The controller's commands, by type")


def report(item: Record) -> None:
    if isinstance(item, Latency):
        for stage, seconds in {**item.stages, "total": item.total_s}.items():
            _latency.record(seconds, {"stage": stage})
        _trace(item)
    elif isinstance(item, cmd.Command):
        _decisions.add(1, {"type": type_name(item), "reason": getattr(item, "reason", "")})


def _trace(latency: Latency) -> None:
    at_ns = time.time_ns() - round(latency.total_s * 1e9)
    turn = _tracer.start_span("voicelight.response", start_time=at_ns)
    for stage, seconds in latency.stages.items():
        span = _tracer.start_span(f"voicelight.{stage}", trace.set_span_in_context(turn), start_time=at_ns)
        at_ns += round(seconds * 1e9)
        span.end(at_ns)
    turn.end(at_ns)
