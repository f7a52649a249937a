"""An experiment: questions about how a voice sounds, which no transcript can answer.

pip install '.[decide]'
python examples/voice_experiment.py RECORDING [CONNECTOR]

The connector that ships knows perceived gender, as two classes, and is wrong about many people. For
emotion, train one with `voicelight train connector` on clips that have an "emotion". Do not base how a
caller is treated on either: docs/connector.md gives their accuracy.
"""

import sys

from voicelight import Choice, Decider
from voicelight.decide import CONNECTOR

GENDER = Choice("What is the perceived gender of the speaker?", ["female", "male"])
EMOTION = Choice("What is the speaker's emotional state?", ["neutral", "happy", "angry", "sad"])


def main(recording: str, connector: str | None = None) -> None:
    questions = {"gender": GENDER, "emotion": EMOTION} if connector else {"gender": GENDER}
    answers = Decider(connector or CONNECTOR, orders=2).decide(questions, audio=recording)
    for name, answer in answers.items():
        print(f"{name}: {answer.value} ({answer.confidence:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
