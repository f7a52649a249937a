"""Makes a whole call from a seed: its turns, its line and its services, each drawn on its own."""

import random
from dataclasses import replace
from pathlib import Path

from benchmarks.differential.script import Echo, Flaw, HangUp, Script, Turn
from benchmarks.differential.turns import Turns
from benchmarks.differential.voices import Cast, Voice, cast
from benchmarks.rig.services import STT, TTS

_ANY_LANGUAGE = {
    Turns.plain: 2,
    Turns.hesitation: 2,
    Turns.interruption: 4,
    Turns.aside: 3,
    Turns.choice: 3,
    Turns.confirmation: 4,
    Turns.keys: 1.5,
    Turns.typed: 1,
}
_ENGLISH = {
    Turns.reference: 1.5,
    Turns.retraction: 2,
    Turns.phantom_yes: 1,
    Turns.payment: 2.5,
    Turns.repetition: 1,
    Turns.notice: 1.5,
}
# One of these to a call, so that a "yes" can only be meant for one tool.
_BOOKINGS = {Turns.confirmation, Turns.retraction, Turns.phantom_yes}
_FLAWS: dict[Flaw, float] = {
    "": 3,
    "late": 1,
    "sparse": 1,
    "bursty": 1.5,
    "retracting": 1,
    "lossy": 1,
    "non-streaming": 1,
}


def generate(corpus: Path, split: str, seed: int) -> Script:
    rng = random.Random(f"{split} {seed}")
    voices = cast(corpus, split)
    language = "es" if rng.random() < 0.15 else "en"
    flaw = _draw(rng, _FLAWS)
    turns = _levels(rng, _turns(rng, voices, language))
    if flaw == "lossy":
        turns = [_with_mishap(rng, turn) for turn in turns]
    if flaw == "non-streaming":
        # Its transcripts come from the audio, so they cannot overtake it.
        turns = [replace(turn, overload_s=0.0) for turn in turns]
    noise = rng.choice(voices.noises)["file"], rng.randint(-55, -40)
    transcribed = flaw in ("", "late") and rng.random() < 0.8
    echo = Echo(rng.choice(voices.rooms), rng.randint(10, 40) / 100, rng.randint(-28, -16), transcribed)
    hang_up = HangUp(rng.choice(["turn", "reply"]), rng.randint(3, 12) / 10)
    return Script(
        seed=seed,
        turns=tuple(turns),
        thanks="Thank you.",
        goodbye="That is all, goodbye." if language == "en" else "Eso es todo, adiós.",
        stt=_stt(rng, flaw, language),
        flaw=flaw,
        tts=TTS(first_audio_s=rng.choice([0.1, 0.2, 0.3]), word_times=rng.random() < 0.65),
        first_token_s=rng.choice([0.3, 0.4, 0.6]),
        stateless=rng.random() < 0.5,
        rate=8000 if rng.random() < 0.25 else 16_000,
        level_db=rng.randint(-26, -20),
        noise=noise if rng.random() < 0.2 else None,
        echo=echo if rng.random() < 0.2 else None,
        hang_up=hang_up if rng.random() < 0.2 else None,
    )


def _draw(rng: random.Random, weights: dict):
    return rng.choices(list(weights), list(weights.values()))[0]


def _turns(rng: random.Random, voices: Cast, language: str) -> list[Turn]:
    kinds = _ANY_LANGUAGE | (_ENGLISH if language == "en" else {})
    count, turns = rng.choice([2, 3, 3, 4]), []
    voice = Voice(voices, rng, language)
    while len(turns) < count:
        if rng.random() < 0.15:
            voice = Voice(voices, rng, language)
        kind = _draw(rng, kinds)
        made = kind(Turns(rng, voice, language))
        turns += made if len(turns) + len(made) <= count else []
        used = _BOOKINGS if kind in _BOOKINGS else {kind}
        kinds = {other: weight for other, weight in kinds.items() if other not in used}
    return turns


def _levels(rng: random.Random, turns: list[Turn]) -> list[Turn]:
    """In some calls the caller becomes much quieter after a turn or more, and may come back."""
    if rng.random() > 0.35:
        return turns
    first = rng.randrange(1, len(turns))
    quiet, db = range(first, rng.randint(first + 1, len(turns))), -rng.randint(15, 25)
    return [replace(turn, gain_db=db) if i in quiet else turn for i, turn in enumerate(turns)]


def _with_mishap(rng: random.Random, turn: Turn) -> Turn:
    phrases, index = list(turn.phrases), rng.randrange(len(turn.phrases))
    mishap = phrases[index].mishap or rng.choice(["", "lost", "lost", "delayed"])
    phrases[index] = replace(phrases[index], mishap=mishap)
    return replace(turn, phrases=tuple(phrases))


def _stt(rng: random.Random, flaw: Flaw, language: str) -> STT:
    stt = STT(
        final_s=rng.randint(15, 40) / 100,
        interim_s=rng.choice([0.1, 0.2, 0.3]),
        punctuation=rng.random() < 0.8,
        streaming=flaw != "non-streaming",
        language=language,
    )
    late_s = rng.randint(7, 15) / 10
    match flaw:
        case "late":
            return replace(stt, final_s=late_s, interim_s=rng.choice([None, 0.3, late_s]))
        case "bursty":
            return replace(stt, final_s=late_s, interim_s=rng.choice([None, stt.interim_s]))
        case "sparse":
            return replace(stt, final_s=stt.interim_s + 0.3)
    return stt
