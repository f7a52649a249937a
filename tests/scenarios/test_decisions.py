"""Questions in a call, through both plugins. The engine is scripted, so that only the timing is tested."""

import asyncio
import wave
from functools import partial

import numpy as np
import pytest

import livekit_voicelight
import pipecat_voicelight
from benchmarks.rig import LLM, STT, speech
from voicelight import Choice, Decider, audio
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.wait import WaitPolicy
from voicelight.decide import live, ready
from voicelight.decide.engine import Reading

pytestmark = pytest.mark.parametrize("dial", ["pipecat", "livekit"], indirect=True)

ANSWER = LLM().default
VOICE, SESSION = pipecat_voicelight.VoiceLight, livekit_voicelight.VoiceLightSession
TOPIC = {"topic": Choice("What is it about?", ["parcel", "refund", "weather"])}


class Keywords:
    """Picks the option that shares a word with the turn, or else `favourite`."""

    name, width = "keywords", 26

    def __init__(self, *, favourite="", hears=False, shares_prefix=False):
        self.favourite, self.hears, self.shares_prefix = favourite, hears, shares_prefix
        self.jobs, self.error = [], None

    def read(self, jobs):
        self.jobs += jobs
        if self.error:
            raise self.error
        return [[self._pick(job, ask) for ask in job.asks] for job in jobs]

    def _pick(self, job, ask):
        words = (job.text or "").lower().strip(".?").split()
        return Reading(
            np.array([9.0 * (o in words) + 5.0 * o.startswith(self.favourite or "?") for o in ask.options])
        )


@pytest.fixture
def ask(dial, monkeypatch):
    """Like `dial`, for a call with questions. Its `decisions` are (time, text, answers)."""

    def call(questions, engine, *, takes_s=0.0, **options):
        decisions, in_thread = [], live.LiveDecider._in_thread

        async def slowly(self, job):
            await asyncio.sleep(takes_s if isinstance(job, partial) else 0)
            return await in_thread(self, job)

        def note(decision):
            decisions.append((made.now(), decision.text, {k: a.value for k, a in decision.answers.items()}))

        async def handler(frame):
            note(frame)

        given = {"questions": questions, "decider": Decider(engine)}
        monkeypatch.setattr(pipecat_voicelight, "VoiceLight", partial(wire, VOICE, given, handler))
        monkeypatch.setattr(livekit_voicelight, "VoiceLightSession", partial(wire, SESSION, given, note))
        monkeypatch.setattr(live.LiveDecider, "_in_thread", slowly)
        made = dial(**options)
        made.decisions = decisions
        return made

    return call


def wire(plugin, given, handler, *arguments, **options):
    made = plugin(*arguments, **options, **given)
    made.on_decision(handler) if plugin is VOICE else made.on("decision", handler)
    return made


def waits(monkeypatch, seconds):
    monkeypatch.setattr(WaitPolicy, "wait_s", lambda _, p_end: seconds)


async def answered(call, replies=1):
    await call.until(lambda: sum(role == "assistant" for role, _ in call.agent.history()) >= replies)


async def test_the_readout_starts_with_the_candidate_and_is_delivered_at_the_commit(dial, ask, monkeypatch):
    waits(monkeypatch, 1.2)
    engine = Keywords()
    async with ask(TOPIC, engine, takes_s=0.4, speculation="always") as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await answered(call)
    [(t, text, answers)], [commit_t] = (
        call.decisions,
        [t for t, e in call.events if isinstance(e, cmd.Commit)],
    )
    assert (text, answers) == ("Where is my parcel?", {"topic": "parcel"})
    assert 0 <= t - commit_t < 0.05


@pytest.mark.parametrize("wait_s", [1.0, 0.3], ids=["withdrawn", "taken back"])
async def test_answers_about_half_a_turn_reach_no_one(dial, ask, monkeypatch, wait_s):
    waits(monkeypatch, wait_s)
    takes_s = 0.0 if wait_s == 1.0 else 3.0
    async with ask(TOPIC, Keywords(), takes_s=takes_s, speculation="always") as call:
        await call.caller.play(speech(0.2, "Thanks for that.", 0.6, "Now I want a refund."))
        await answered(call)
        await call.until(lambda: call.decisions)
    assert call.seen(cmd.Withdraw if wait_s == 1.0 else cmd.TakeBack)
    assert [d[1:] for d in call.decisions] == [("Thanks for that. Now I want a refund.", {"topic": "refund"})]


@pytest.mark.parametrize(("wait_s", "delay_s"), [(0.0, 0.0), (1.0, 1.0), (5.0, 2.0)])
async def test_the_reply_waits_only_as_long_as_asked(dial, ask, wait_s, delay_s):
    async with ask(TOPIC, Keywords(), takes_s=2.0, answers_wait_s=wait_s, speculation="never") as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await answered(call)
        await call.until(lambda: call.decisions)
    [commit_t] = [t for t, e in call.events if isinstance(e, cmd.Commit)]
    assert call.llm.requests[0][0] - commit_t == pytest.approx(delay_s, abs=0.05)


async def test_a_dead_engine_is_reported_once_and_the_call_goes_on(dial, ask):
    engine = Keywords()
    engine.error = ConnectionError("the server did not answer")
    async with ask(TOPIC, engine) as call:
        for replies, text in enumerate(
            ["Where is my parcel?", "And my refund?", "What about the weather?"], 1
        ):
            engine.error = engine.error if replies < 3 else None
            await call.caller.play(speech(0.5, text))
            await answered(call, replies)
    assert call.said("assistant") == [ANSWER] * 3
    assert [answers for _, _, answers in call.decisions] == [{"topic": "weather"}]
    assert "the server did not answer" in call.errors.pop()


async def test_an_engine_that_hears_gets_the_turns_audio_and_the_call_so_far(dial, ask):
    engine = Keywords(hears=True, shares_prefix=True)
    async with ask(TOPIC, engine) as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await answered(call)
        said = await call.caller.play(speech("And what about my refund?"))
        await answered(call, 2)
    job = engine.jobs[-1]
    assert job.context == f"User: Where is my parcel?\nAssistant: {ANSWER}"
    assert 0 < len(job.audio) / audio.SAMPLE_RATE - (said.end - said.start) < 1.5
    assert np.abs(job.audio[:800]).max() < 0.1 * np.abs(job.audio).max()


@pytest.mark.parametrize(("verdict", "sign"), [("finished", 1), ("not finished", -1)])
async def test_turn_state_moves_the_probability_of_an_ending(dial, ask, monkeypatch, verdict, sign):
    waits(monkeypatch, 1.5)
    async with ask({"turn": ready.TURN_STATE}, Keywords(favourite=verdict)) as call:
        await call.caller.play(speech(0.2, "I live in Leeds."))
        await answered(call)
    plain, amended = call.seen(ev.Evidence)[-2:]
    assert sign * (amended.p_end - plain.p_end) > 0
    assert call.seen(cmd.Commit)[0].p_end == amended.p_end
    assert not call.decisions


@pytest.mark.parametrize("verdict", ["yes", "no"])
async def test_barge_in_takes_the_floor_before_any_transcript(dial, ask, verdict):
    engine, stt = Keywords(favourite=verdict, hears=True), STT(final_s=1.0, interim_s=None)
    greeting = "Welcome to the shop, where we sell many different things at all hours of the day."
    async with ask({"barge_in": ready.BARGE_IN}, engine, greeting=greeting, stt=stt) as call:
        await call.until_heard("shop")
        said = await call.caller.play(speech("I only want a refund please."))
        await call.until(lambda: call.seen(cmd.Commit))
    [interrupt_t] = [t for t, e in call.events if isinstance(e, cmd.Interrupt)]
    assert (interrupt_t < said.end) == (verdict == "yes")
    assert call.seen(cmd.Commit)[0].text == "I only want a refund please."


@pytest.fixture
def openers(tmp_path):
    with wave.open(str(tmp_path / "check.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(audio.to_pcm(0.3 * np.sin(np.arange(8_000, dtype=np.float32) / 5)))
    return {"opener": ready.openers({tmp_path / "check.wav": "parcel"})}


@pytest.mark.parametrize(
    ("text", "llm_s", "opens"),
    [("Where is my parcel?", 2.0, True), ("Where is my parcel?", 0.0, False), ("Is it raining?", 2.0, False)],
    ids=["slow reply", "quick reply", "nothing fits"],
)
async def test_an_opener_plays_only_ahead_of_a_slow_reply(
    dial, ask, openers, monkeypatch, text, llm_s, opens
):
    waits(monkeypatch, 1.0)
    llm = LLM(first_token_s=llm_s)
    async with ask(openers, Keywords(favourite="something"), llm=llm, speculation="always") as call:
        await call.caller.play(speech(0.2, text))
        await answered(call)
    [commit_t] = [t for t, e in call.events if isinstance(e, cmd.Commit)]
    started = [t - commit_t for t, e in call.events if isinstance(e, ev.PlaybackStarted)]
    assert (started[0] == pytest.approx(live.OPENER_AFTER_S, abs=0.03)) == opens
    assert call.history == [("user", text), ("assistant", ANSWER)]
    if opens:
        first = call.ear.first_sound()
        assert call.ear.silent_from(first) - first == pytest.approx(0.5, abs=0.1)


async def test_a_caller_who_goes_on_over_an_opener_still_has_one_turn(dial, ask, openers, monkeypatch):
    waits(monkeypatch, 0.5)
    async with ask(openers, Keywords(favourite="something"), llm=LLM(first_token_s=3.0)) as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await call.until_sound()
        await call.caller.play(speech("The blue one from Monday."))
        await answered(call)
    assert call.history == [("user", "Where is my parcel? The blue one from Monday."), ("assistant", ANSWER)]
