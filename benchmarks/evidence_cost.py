"""What the evidence costs one call, on one core.

python -m benchmarks.evidence_cost RECORDING
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np

from voicelight.audio import SAMPLE_RATE, read
from voicelight.evidence import adapter, wording
from voicelight.evidence.ending import judge
from voicelight.evidence.ending.smart_turn import SmartTurn
from voicelight.evidence.voice.detector import VoiceDetector

SECONDS = 30
SENTENCE = "I ordered a jacket last week and it still has not arrived so I would like to know where it is "


def cpu_ms(work, repeats):
    work()
    started = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - started) * 1000 / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    frames = np.resize(read(parser.parse_args().recording), (SECONDS * 50, SAMPLE_RATE // 50))
    judge.open_models()
    detector, stream, smart_turn = VoiceDetector(), adapter.Stream(), SmartTurn()

    def listen(source):
        for i, frame in enumerate(frames):
            source.hear(frame, agent_speaking=False)
            if source is stream and i % (adapter.SAVED_UP // len(frame)) == 0:
                source.p_end()  # As often as it catches up in real time.

    listen(smart_turn)
    print(f"detector: {cpu_ms(lambda: list(map(detector.push, frames)), 1) / SECONDS:.1f} ms a second")
    print(f"adapter: {cpu_ms(lambda: listen(stream), 1) / SECONDS:.1f} ms a second")
    print(f"Smart Turn: {cpu_ms(smart_turn.p_end, 10):.0f} ms a pause")
    for text in ("Yes, that's right.", SENTENCE * 1000):
        taken = cpu_ms(lambda text=text: wording.shipped().p_end(text, "How can I help?"), 100)
        print(f"wording, {len(text.split())} words: {taken:.2f} ms")

    tracemalloc.start()
    detector, sources = VoiceDetector(), judge.Judge().acoustic
    detector.push(frames.ravel())
    for source in sources:
        listen(source)
        source.p_end()
    print(f"state: {tracemalloc.get_traced_memory()[0] / 1e6:.1f} MB a call")


if __name__ == "__main__":
    main()
