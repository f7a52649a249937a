"""The caller takes a real turn. How long until the reply's first sound, and did the agent cut in?"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median, quantiles

from benchmarks import recordings
from benchmarks.rig import LLM, Call, Clip, Part
from benchmarks.rig.voices import synthesise
from benchmarks.trials import Job, System, Trial
from voicelight.control.commands import Commit, Speculate

LONGEST_GAP_S = 5.0


def trials(job: Job, system: System) -> Iterator[Trial]:
    synthesise(LLM().default)
    for turn in recordings.turns(job.turns, job.split)[: job.size]:
        at = 0.6 + synthesise(turn["prompt"]).seconds + 0.6
        yield partial(_turn, system, turn, recordings.clip(job.corpus, turn, at))


async def _turn(system: System, turn: dict, clip: Clip) -> dict:
    async with system.call(greeting=turn["prompt"]) as call:
        return {"file": turn["file"]} | await time_reply(call, call.caller.start(clip, at=0))


async def time_reply(call: Call, parts: list[Part]) -> dict:
    """Wait for the reply to a whole turn. Audio ready too soon to be that reply is an early start."""
    start, end = parts[0].start, parts[-1].end
    soonest = end + call.setup.llm.first_token_s + call.setup.tts.first_audio_s

    def reply_t() -> float | None:
        ready = next((t for t, _ in call.tts.ready if t >= soonest), None)
        return ready and call.ear.first_sound(ready - 1e-3)

    await call.sleep_until(soonest)
    await call.until(lambda: reply_t() or call.now() > end + LONGEST_GAP_S)
    sound_t, first_t = reply_t(), call.ear.first_sound(start)
    early = bool(first_t is not None and first_t != sound_t)
    row = {
        "early": early,
        # A turn left unanswered counts as the longest gap, unless an early reply stood for the answer.
        "gap_s": float(sound_t - end) if sound_t else None if early else LONGEST_GAP_S,
        "llm_calls": sum(t > start for t, _ in call.llm.requests),
        "tts_calls": sum(t > start for t, _ in call.tts.requests),
    }
    commits = [(t, event) for t, event in call.events if isinstance(event, Commit) and t > end]
    if commits and sound_t and any(isinstance(event, Speculate) and t > end for t, event in call.events):
        commit_t, commit = commits[-1]
        row["hit"] = commit.promotes is not None
        if row["hit"]:
            # Timed to the first frame, since a sentence may open with silence.
            [moment] = call.ear.moments(sound_t - 0.005)[:1] or [None]
            ready_t = max(t for t, _ in call.tts.ready if t <= sound_t)
            row["release_s"] = float(sound_t - (moment.position if moment else 0) - max(commit_t, ready_t))
    return row


def point(rows: list[dict]) -> tuple[float, float]:
    """Percent of turns with an early start, and the mean gap."""
    gaps = [row["gap_s"] for row in rows if row["gap_s"] is not None]
    return 100 * mean(row["early"] for row in rows), mean(gaps)


def report(rows: list[dict]) -> dict:
    gaps = [row["gap_s"] for row in rows if row["gap_s"] is not None]
    early, gap = point(rows)
    figures = {
        "Turns": len(rows),
        "Mean gap, s": round(gap, 2),
        "Median gap, s": round(median(gaps), 2),
        "Over 2 s, %": round(100 * mean(gap > 2 for gap in gaps)),
        "Unanswered": gaps.count(LONGEST_GAP_S),
        "Early, %": round(early, 1),
        "Extra LLM calls": round(mean(row["llm_calls"] for row in rows) - 1, 2),
        "Extra TTS calls": round(mean(row["tts_calls"] for row in rows) - 1, 2),
    }
    releases = [1000 * row["release_s"] for row in rows if "release_s" in row]
    if len(releases) > 1:
        figures["Hits"] = f"{len(releases)} of {sum('hit' in row for row in rows)}"
        figures["Release, median / p95 ms"] = f"{median(releases):.0f} / {quantiles(releases, n=20)[-1]:.0f}"
    return figures


def plot(results: dict[str, list[dict]], path: Path) -> None:
    from matplotlib.figure import Figure

    families = {
        "stock": ("Stock Pipecat, by its fallback (s)", "#888888"),
        "timer": ("VoiceLight with only a timer (s)", "#d98c21"),
        "ours": ("VoiceLight", "#1f6fb2"),
    }
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Turns in which the agent spoke too early (%)", ylabel="Mean gap (s)")
    for family, (label, colour) in families.items():
        chosen = {name: rows for name, rows in results.items() if name.partition(":")[0] == family}
        points = sorted((point(rows), name.partition(":")[2] or "default") for name, rows in chosen.items())
        axes.plot(*zip(*(xy for xy, _ in points), strict=True), "o-", color=colour, label=label)
        for xy, text in points:
            axes.annotate(text, xy, xytext=(5, 4), textcoords="offset points", color=colour, fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)
