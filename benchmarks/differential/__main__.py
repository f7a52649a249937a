"""Generated calls through stock and VoiceLight, in both frameworks, in virtual time.

    python -m benchmarks.differential CORPUS --split test --first-seed 0 --calls 500 --out calls/
    python -m benchmarks.differential CORPUS --split test --out calls/ --show 17 --systems ours

Calls already in the folder are only judged again. After changing VoiceLight, add `--replay ours
--replay ours@livekit`. `benchmarks.differential.oracle` says what each count means.
"""

import json
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.pretty import pprint
from rich.table import Table

from benchmarks.differential.generate import generate
from benchmarks.differential.oracle import COUNTS, Fault, judge, worse
from benchmarks.differential.play import PAIRS, SYSTEMS
from benchmarks.differential.store import Store

System = StrEnum("System", {name: name for name in SYSTEMS})


def report(faults: dict[str, dict[int, list[Fault]]]) -> dict:
    """From each system's faults by seed."""
    counts, seeds, regressions = {}, {}, {}
    for system, calls in faults.items():
        total = Counter(fault.count for found in calls.values() for fault in found)
        counts[system] = {count: total[count] for count in COUNTS}
        seeds[system] = {c: [s for s in calls if any(f.count == c for f in calls[s])] for c in COUNTS}
    for framework, (stock, ours) in PAIRS.items():
        if stock in faults and ours in faults:
            found = {seed: worse(faults[ours][seed], faults[stock][seed]) for seed in faults[ours]}
            regressions[framework] = {s: sorted({f.count for f in new}) for s, new in found.items() if new}
    return {"counts": counts, "seeds": seeds, "worse_than_stock": regressions}


def _print(result: dict) -> None:
    systems = list(result["counts"])
    table = Table(f"In {result['calls']} calls", *systems, caption="In brackets: the calls that have any")
    for count in COUNTS:
        table.add_row(
            count, *(f"{result['counts'][s][count]} ({len(result['seeds'][s][count])})" for s in systems)
        )
    table.add_section()
    table.add_row("errors reported", *(str(result["errors"][system]) for system in systems))
    table.add_row("CPU s a call", *(str(result["cpu_s"][system]) for system in systems))
    Console().print(table)
    for framework, seeds in result["worse_than_stock"].items():
        listed = ", ".join(f"{seed} ({', '.join(counts)})" for seed, counts in seeds.items())
        print(f"{framework}, worse than stock in {len(seeds)}: {listed or 'none'}")
    for system in systems:
        if failed := result["seeds"][system]["crashed or hung"]:
            print(f"{system} crashed or hung in: {', '.join(map(str, failed))}")


def main(
    corpus: Annotated[Path, typer.Argument(exists=True, help="A folder of audio corpora, with rooms.")],
    out: Annotated[Path, typer.Option(help="Keep every call's observation here, and resume.")],
    split: str = "test",
    first_seed: int = 0,
    calls: Annotated[int, typer.Option(min=1)] = 500,
    systems: Annotated[list[System] | None, typer.Option(help="Once for each. By default, all.")] = None,
    replay: Annotated[list[System] | None, typer.Option(help="Play this system's calls anew.")] = None,
    processes: Annotated[int, typer.Option(min=1)] = 1,
    show: Annotated[int | None, typer.Option(help="Print this seed's script, stories and faults.")] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    names = [system.value for system in systems or System]
    seeds = range(first_seed, first_seed + calls) if show is None else [show]
    scripts = [generate(corpus, split, seed) for seed in seeds]
    store = Store(corpus, split, out)
    store.forget(scripts, [system.value for system in replay or []])
    store.fill(scripts, names, processes)
    seen = {name: [store.read(script, name) for script in scripts] for name in names}
    faults = {n: {s.seed: judge(s, call) for s, call in zip(scripts, seen[n], strict=True)} for n in names}
    if show is not None:
        pprint(scripts[0])
        for name in names:
            print(f"\n== {name}\n{seen[name][0].story}")
            print(*(f"FAULT {fault.count}: {fault.what}" for fault in faults[name][show]), sep="\n")
        return
    result = report(faults) | {
        "calls": calls,
        "errors": {name: sum(len(call.errors) for call in seen[name]) for name in names},
        "cpu_s": {name: round(sum(call.cpu_s for call in seen[name]) / calls, 2) for name in names},
    }
    if as_json:
        print(json.dumps(result))
    else:
        _print(result)


if __name__ == "__main__":
    typer.run(main)
