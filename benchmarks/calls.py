"""The call benchmark: systems side by side, on the same recordings and the same scripted services.

    python -m benchmarks.calls overlap CORPUS stock ours
    python -m benchmarks.calls gap CORPUS stock ours:eager ours ours@livekit --turns turns.jsonl

docs/benchmarks.md has the figures; `benchmarks.trials` says how systems are named.
"""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import track

from benchmarks import gap, load, miss, overlap
from benchmarks.rig import run
from benchmarks.trials import Job, System, run_trials, show

MEASURES = {
    "overlap": (overlap.trials, overlap.report),
    "noise": (overlap.noise_trials, overlap.noise_report),
    "gap": (gap.trials, gap.report),
    "miss": (miss.trials, gap.report),
    "load": (load.trials, load.report),
}
Measure = StrEnum("Measure", list(MEASURES))


def measure_system(measure: str, name: str, job: Job) -> dict:
    system = System(name)
    trials = list(MEASURES[measure][0](job, system))

    async def calls() -> list[dict]:
        await system.warm_up()
        return await run_trials(trials, 1 if job.virtual else job.concurrency)

    rows = run(calls(), virtual=job.virtual)
    return {"rows": rows, "lag_p99_ms": round(1000 * np.quantile(np.concatenate(system.lag_s), 0.99))}


def main(
    measure: Measure,
    corpus: Annotated[Path, typer.Argument(exists=True, help="A folder of audio corpora.")],
    systems: list[str],
    turns: Annotated[Path | None, typer.Option(exists=True, help="Made by benchmarks.turns.")] = None,
    split: str = "test",
    size: Annotated[int, typer.Option(help="At most this many calls of each kind.")] = 1000,
    virtual: Annotated[bool, typer.Option(help="Repeatable and quick, but computing takes no time.")] = False,
    concurrency: Annotated[int, typer.Option(help="Calls at once in each process.")] = 4,
    processes: Annotated[int, typer.Option(help="Systems at once.")] = 1,
    out: Annotated[Path | None, typer.Option(help="Keep every call's result here, and resume.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw gap against early starts.")] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    if turns is None and measure not in ("overlap", "noise"):
        raise typer.BadParameter(f"{measure} needs --turns")
    job = Job(corpus, turns, split, size, virtual, concurrency)
    results = json.loads(out.read_text()) if out and out.exists() else {}
    missing = [name for name in systems if name not in results]
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        futures = {name: pool.submit(measure_system, measure.value, name, job) for name in missing}
        for name in track(missing, "Calling", console=Console(stderr=True), transient=True):
            results[name] = futures[name].result()
            if out:
                out.write_text(json.dumps(results, default=lambda number: number.item()))

    reports = {name: MEASURES[measure][1](results[name]["rows"]) for name in systems}
    if not virtual:
        for name, figures in reports.items():
            figures["Loop lag, p99 ms"] = results[name]["lag_p99_ms"]
    if plot:
        gap.plot({name: results[name]["rows"] for name in systems}, plot)
    show(reports, as_json)


if __name__ == "__main__":
    typer.run(main)
