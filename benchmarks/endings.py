"""How well each source tells the end of a turn from a pause inside one, and what the presets make of it.

    python -m benchmarks.endings DATA/audio turns.jsonl [--split test]

The second table is a simulation. It deals the scores of the real pauses out to made-up turns whose
holds are as many and as long as those published for customer-service calls.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from voicelight.control.wait import CURVES, SHORTEST_HOLD_S, TAIL, WaitPolicy
from voicelight.evidence.ending.fusion import shipped
from voicelight.training.fusion import pauses

GROUPS = [
    ["punctuation"],
    ["wording"],
    ["smart_turn"],
    ["adapter"],
    ["wording", "punctuation"],
    ["adapter", "smart_turn"],
    ["smart_turn", "wording", "punctuation"],
    ["adapter", "wording", "punctuation"],
    ["adapter", "smart_turn", "wording", "punctuation"],
]
HOLDS_PER_TURN = 1.6
# The call benchmark's services, and how long after its start a sound holds a reply back.
SERVICES_S, ONSET_S = 0.85, 0.08
LONGEST_HOLD_S = 5.0


def fused(judged, names):
    fusion = shipped()
    return np.array([fusion({n: p for n, p in pause.sources.items() if n in names}) for pause in judged])


def cutoffs(scores, ended, recall=0.7):
    """The share of holds taken for ends, at the threshold that finds this share of the ends."""
    return np.mean(scores[~ended] >= np.quantile(scores[ended], 1 - recall))


def simulate(scores, ended, preset, turns=10_000):
    """The share of turns with an early start, and the mean gap."""
    rng = np.random.default_rng(0)
    holds, ends = scores[~ended], scores[ended]
    early, gaps = 0, []
    for count in rng.geometric(1 / (1 + HOLDS_PER_TURN), turns) - 1:
        policy, cut_in = WaitPolicy(preset), False
        for p_end in holds[rng.integers(len(holds), size=count)]:
            hold_s = min(SHORTEST_HOLD_S * (1 + rng.pareto(TAIL)), LONGEST_HOLD_S)
            cut_in |= hold_s + ONSET_S > max(policy.wait_s(p_end), SERVICES_S)
            policy.observe_hold(hold_s)
        early += cut_in
        gaps.append(max(policy.wait_s(ends[rng.integers(len(ends))]), SERVICES_S))
    return early / turns, np.mean(gaps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("turns", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    report(pauses(args.turns, args.audio, args.split))


def report(judged):
    ended = np.array([pause.hold_s is None for pause in judged])
    print(f"{ended.sum()} ends and {(~ended).sum()} holds\n")
    print("| Sources | AUROC | False cutoffs at 70% recall | Brier score |\n|---|---|---|---|")
    for names in GROUPS:
        scores = fused(judged, names)
        # One source alone is ranked by its own answer, which the fusion would clip.
        ranks = np.array([p.sources.get(names[0], 0.5) for p in judged]) if len(names) == 1 else scores
        figures = roc_auc_score(ended, ranks), cutoffs(ranks, ended), np.mean((scores - ended) ** 2)
        print("| {} | {:.3f} | {:.1%} | {:.3f} |".format(" + ".join(names), *figures))
    print("\n| Preset | Early starts | Mean gap, s |\n|---|---|---|")
    for preset in CURVES:
        print("| {} | {:.1%} | {:.2f} |".format(preset, *simulate(scores, ended, preset)))


if __name__ == "__main__":
    main()
