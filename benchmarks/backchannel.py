"""Backchannel against floor-taking, from the words of an overlap alone.

    python -m benchmarks.backchannel DATA

An overlap is what someone says from the moment they begin over another speaker up to their first
pause. The corpora's annotators labelled it. Agreement, assessments and fragments are neither class.
"""

import argparse
import re
from pathlib import Path

from voicelight.control.draft import SURE_BACKCHANNEL
from voicelight.control.words import ACKNOWLEDGEMENTS, Acknowledgements
from voicelight.evidence.wording import shipped
from voicelight.training.jsonl import read_rows
from voicelight.training.wording_data import overlaps_in

AMI_FLOOR = ("inform", "suggest", "offer", "elicit", "stall")
ICSI_FEEDBACK = {"b", "bh", "bk"}
ICSI_NEITHER = {"aa", "aap", "ba", "%", "%-", "%--", "x", "z", "fh", "ft", "fw"}
EIGHT_WORDS = Acknowledgements(["mm-hm", "mhm", "uh-huh", "mm", "yeah", "yes", "okay", "right"])


def ami(acts):
    if set(acts) == {"backchannel"}:
        return True
    return False if any(act.startswith(AMI_FLOOR) for act in acts) else None


def icsi(acts):
    tags = [set(re.split(r"[\^.:]", part)) for act in acts for part in act.split("|")]
    if all(tag & ICSI_FEEDBACK for tag in tags):
        return True
    return False if any(not tag & (ICSI_FEEDBACK | ICSI_NEITHER) for tag in tags) else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    listed = Acknowledgements(ACKNOWLEDGEMENTS)
    print("| Corpus | Method | Precision | Recall | Floor-takers missed |\n|---|---|---|---|---|")
    for name, label, meetings in [
        ("AMI", ami, read_rows(args.data / "dialogue/ami.jsonl.gz", args.split)),
        ("ICSI", icsi, read_rows(args.data / "measure-only/icsi.jsonl.gz", args.split)),
    ]:
        overlaps = [o for meeting in meetings for o in overlaps_in(meeting) if label(o.acts) is not None]
        truth = [label(o.acts) for o in overlaps]
        # ICSI marks a cut-off with "==" and the edge of an act with "|", and has its own spelling.
        texts = [re.sub(r"[=|]", "", o.text).replace("uhhuh", "uh-huh") for o in overlaps]
        p = [shipped().p_backchannel(t, o.other_text) or 0 for t, o in zip(texts, overlaps, strict=True)]
        for method, said in {
            "Eight words": [text in EIGHT_WORDS for text in texts],
            "Default word list": [text in listed for text in texts],
            f"Model, at {SURE_BACKCHANNEL}": [x >= SURE_BACKCHANNEL for x in p],
        }.items():
            right = sum(s and t for s, t in zip(said, truth, strict=True))
            figures = right / sum(said), right / sum(truth), (sum(said) - right) / truth.count(False)
            print(f"| {name} ({sum(truth)} of {len(truth)}) | {method} |", *(f"{x:.1%} |" for x in figures))


if __name__ == "__main__":
    main()
