"""Which models judge a pause depends on the language, where that is known."""

import pytest

from benchmarks.rig import STT, speech
from voicelight.control import events as ev


@pytest.mark.parametrize(
    ("configured", "reported", "english"),
    [("en", "multi", True), ("auto", None, True), ("es", "multi", False), ("multi", "es", False)],
)
async def test_an_unknown_language_is_not_a_foreign_one(dial, configured, reported, english):
    async with dial(language=configured, stt=STT(language=reported)) as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await call.until_sound()
    assert ("wording" in call.seen(ev.Evidence)[-1].sources) == english
