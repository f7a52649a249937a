"""The turn model's figures: labels for `voicelight eval turns`, and what a score costs.

    python -m benchmarks.turn_model labels CORPUS turns.jsonl FOLDER
    python -m benchmarks.turn_model cost CORPUS turns.jsonl

`turns.jsonl` comes from `benchmarks.turns`.
"""

import asyncio
import csv
import json
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks import recordings
from voicelight.audio import SAMPLE_RATE, read, to_pcm
from voicelight.control.events import SoundStopped
from voicelight.evidence.adapter import Stream
from voicelight.evidence.ending.smart_turn import SmartTurn
from voicelight.evidence.voice.detector import VoiceDetector
from voicelight.training.augment import with_room_noise
from voicelight.training.turns.corpus import read_corpus

app = typer.Typer(add_completion=False)
PACKET = SAMPLE_RATE // 50
REPLY_S = 3


@app.command()
def labels(corpus: Path, turns: Path, folder: Path) -> None:
    """Write FOLDER/labels.csv for the dev and test turns that have a known end."""
    chosen = [turn for split in ("dev", "test") for turn in recordings.turns(turns, split)]
    names = {turn["file"].split("/")[0] for turn in chosen}
    speakers = {clip.file: clip.speaker for name in names for clip in read_corpus(corpus / name)}
    rows = []
    for turn in chosen:
        parts, file = turn["parts"], corpus / turn["file"]
        for i, part in enumerate(parts):
            last = part is parts[-1]
            rows.append(
                {
                    "turn_id": turn["file"],
                    "audio_file": file.resolve(),
                    "pause_index": i,
                    "pause_start": part["end"],
                    "pause_end": part["end"] + 5 if last else parts[i + 1]["start"],
                    "label": "eot" if last else "hold",
                    "speaker": speakers[file],
                    "split": turn["split"],
                    "corpus": turn["file"].split("/")[0],
                    "prompt": turn["prompt"],
                    "text": part["prefix"],
                }
            )
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("x", newline="") as out:
        writer = csv.DictWriter(out, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def ours(packets: list[np.ndarray], *others: SmartTurn) -> tuple[list[float], float]:
    """Voice detection, the adapter and any other sources: how long each score took, and the CPU time."""
    detector, stream, waits, began_cpu = VoiceDetector(), Stream(), [], time.process_time()
    for packet in packets:
        for source in (stream, *others):
            source.hear(packet, agent_speaking=False)
        if any(isinstance(event, SoundStopped) for event in detector.push(packet)):
            began = time.perf_counter()
            for source in (stream, *others):
                source.p_end()
            waits.append(time.perf_counter() - began)
        elif stream._job:
            stream._job.result()  # In a call it has the 20 ms until the next packet.
    return waits, time.process_time() - began_cpu


async def stock(packets: list[np.ndarray]) -> tuple[list[float], float]:
    """Pipecat's Silero and Smart Turn, with their defaults."""
    from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
    from pipecat.audio.vad.silero import SileroVADAnalyzer
    from pipecat.audio.vad.vad_analyzer import VADState

    vad, turn, speaking, waits = SileroVADAnalyzer(), LocalSmartTurnAnalyzerV3(), False, []
    vad.set_sample_rate(SAMPLE_RATE)
    turn.set_sample_rate(SAMPLE_RATE)
    began_cpu = time.process_time()
    for packet in map(to_pcm, packets):
        state = await vad.analyze_audio(packet)
        speaking = speaking or state == VADState.SPEAKING
        turn.append_audio(packet, speaking)
        if speaking and state == VADState.QUIET:
            speaking, began = False, time.perf_counter()
            await turn.analyze_end_of_turn()
            waits.append(time.perf_counter() - began)
    return waits, time.process_time() - began_cpu


@app.command()
def cost(corpus: Path, turns: Path, count: int = 25) -> None:
    """CPU for a second of one call, in which test turns alternate with 3 s of the agent's reply."""
    chosen = recordings.turns(turns, "test")[:count]
    call = np.concatenate([with_room_noise(read(corpus / turn["file"]), 0, REPLY_S) for turn in chosen])
    packets = list(call[: len(call) // PACKET * PACKET].reshape(-1, PACKET))
    ours(packets[:300], SmartTurn())
    results = {"adapter": ours(packets), "default": ours(packets, SmartTurn())}
    results["stock"] = asyncio.run(stock(packets))
    seconds = len(call) / SAMPLE_RATE
    for name, (waits, cpu_s) in results.items():
        median, p95, most = (1000 * np.percentile(waits, [50, 95, 100])).round(1).tolist()
        score_ms = {"median": median, "p95": p95, "most": most}
        figures = {"call_s": round(seconds), "scores": len(waits), "score_ms": score_ms}
        print(json.dumps({"system": name, **figures, "cpu_ms_per_s": round(1000 * cpu_s / seconds, 1)}))


if __name__ == "__main__":
    app()
