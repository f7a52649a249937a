import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.rig import Call, run, speech
from benchmarks.rig.core_agent import CoreAgent
from voicelight.latency import Latency


def test_a_turns_latency_is_what_the_caller_waited_and_reaches_opentelemetry():
    spans, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracing)
    metrics.set_meter_provider(MeterProvider([reader]))

    async def script():
        async with Call(CoreAgent) as call:
            said = await call.caller.play(speech("Where is my parcel?"))
            return call, await call.until_sound() - said.end

    call, waited_s = run(script())
    [latency] = call.seen(Latency)
    assert latency.total_s == pytest.approx(waited_s, abs=0.15)
    assert (latency.llm_s, latency.tts_s, latency.playout_s) == pytest.approx((0.4, 0.2, 0), abs=0.02)

    lengths = {span.name: (span.end_time - span.start_time) / 1e9 for span in spans.get_finished_spans()}
    expected = {**latency.stages, "response": latency.total_s}
    assert lengths == pytest.approx({f"voicelight.{name}": s for name, s in expected.items()}, abs=1e-6)
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    totals = [p.sum for p in points["voicelight.turn.latency"] if p.attributes["stage"] == "total"]
    assert totals == [latency.total_s]
    assert [p.value for p in points["voicelight.decisions"] if p.attributes["type"] == "commit"] == [1]
    assert "parcel" not in reader.get_metrics_data().to_json()
