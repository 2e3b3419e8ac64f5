"""A tiny corpus of made-up calls, in the layouts of swda, ms98, Watson's results and LDC97S62."""

import csv
import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

THINGS = ["garden", "kitchen", "bicycle", "piano", "camera", "boat", "porch", "attic"]
EXCHANGES = [  # the act and text of a row, then those of the other caller's reply
    ("qy", "Do you have [ a, + a ] {}? /", "ny", "Yes. /"),
    ("qy", "Is the {} very old? /", "nn", "No. /"),
    ("qw", "{{F Um, }} where is your {}? /", "sd", "It is behind the house. /"),
    ("sd", "{{D Well, }} [ we, + {{F uh, }} I ] painted the {} last year. /", "b", "Uh-huh. /"),
    ("sd", "My sister sold [ her, + her ] {} in June. /", "ba", "That's great. /"),
    ("sv", "I think a {} is, {{F uh, }} too much work. /", "aa", "That's right. /"),
    ("%", "{{C But }} the {}, -/", "b", "Yeah. /"),
]
SAMPLING_RATE = 8000
LINE = "sw{0}{1}-ms98-a-0001\t{1}.1\t{2:.6f}\t{3:.6f}\t{4}\t{5}\t{6}\n"


class TinySwitchboard:
    """Writes calls under `corpus` and their audio under `audio`."""

    def __init__(self, root: Path):
        self.corpus, self.audio = root / "switchboard", root / "LDC97S62"

    def build(self, *, train=4, held_out=1, exchanges=12, recognized=True, audio=False):
        """Random calls: `train` for training, numbered from 2001, and `held_out` in each other
        split, from 3001 (dev), 3101 (test), 3201 and 3301 (acts). Even calls have swapped sides."""
        firsts = {"train": 2001, "dev": 3001, "test": 3101, "acts_dev": 3201, "acts_test": 3301}
        for split, first in firsts.items():
            calls = range(first, first + (train if split == "train" else held_out))
            self.write_split(split, calls)
            for call in calls:
                rows, sides = _dialogue(random.Random(call), exchanges)
                other = {"A": "B", "B": "A"}
                self.write_swda(call, [(other[c] if call % 2 == 0 else c, *r) for c, *r in rows])
                for side, lines in sides.items():
                    self.write_ms98(call, side, lines)
                    if recognized and split in ("dev", "test"):
                        self.write_recognized(call, {"A": "l", "B": "r"}[side], _misheard(lines))
                if audio:
                    self.write_audio(call, sides)
        return self

    def write_split(self, split, calls):
        self._path(f"splits/{split}.txt").write_text("".join(f"{call}\n" for call in calls))

    def write_swda(self, call, rows):
        """A row is caller, act, text."""
        path = self._path(f"swda/sw00utt/sw_0001_{call}.utt.csv")
        with path.open("w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(["conversation_no", "act_tag", "caller", "text", "pos"])
            writer.writerows([call, act, caller, text, ""] for caller, act, text in rows)
        return path

    def write_ms98(self, call, side, lines):
        """A line is start, end, the Treebank's word, ms98's word."""
        path = self._path(f"ms98/alignments/{str(call)[0]}/sw{call}{side}-ms98-a-penn.text")
        path.write_text(
            "".join(
                LINE.format(call, side, start, end, "" if old.lower() == new else "<SUB>", old, new)
                for start, end, old, new in lines
            )
        )
        return path

    def write_recognized(self, call, side, results):
        """A result is a list of word, start, end. Each comes after a partial result."""
        messages = []
        for index, words in enumerate(results):
            texts = [word for word, _, _ in words]
            best = {"timestamps": words, "transcript": " ".join(texts) + " "}
            second = {"transcript": " ".join(["and", *texts[1:]]) + " "}
            for final, hypotheses in (
                (False, [best]),
                (True, [best | {"confidence": 0.9}, second]),
            ):
                result = {"alternatives": hypotheses, "final": final}
                messages.append(json.dumps({"result_index": index, "results": [result]}, indent=1))
        path = self._path(f"recognized/sw0{call}_{side}.json.txt")
        path.write_text("".join(messages))
        return path

    def write_audio(self, call, sides):
        """A buzz for each word, on its side's channel."""
        seconds = max(line[1] for lines in sides.values() for line in lines) + 0.5
        rng = np.random.default_rng(call)
        samples = rng.normal(0, 0.002, (int(seconds * SAMPLING_RATE), 2))
        for channel, side in enumerate("AB"):
            for start, end, _, _ in sides[side]:
                span = np.arange(int(start * SAMPLING_RATE), int(end * SAMPLING_RATE))
                pitch = (110 + 80 * channel) * rng.uniform(0.9, 1.2)
                samples[span, channel] += 0.4 * (span * pitch / SAMPLING_RATE % 1 - 0.5)
        path = self.audio / "swb1_d1" / "data" / f"sw0{call}.sph"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, SAMPLING_RATE, format="NIST", subtype="ULAW")
        return path

    def _path(self, name):
        path = self.corpus / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _dialogue(rng, exchanges):
    rows, sides, now = [], {"A": [], "B": []}, 0.5
    for _ in range(exchanges):
        act, text, reply_act, reply = rng.choice(EXCHANGES)
        first, second = rng.sample("AB", 2)
        rows += [(first, act, text.format(rng.choice(THINGS))), (second, reply_act, reply)]
    for caller, _, text in rows:
        for word, mark in re.findall(r"(?<!\{)\b(\w[\w'-]*)([,.?]?)", text):
            end = round(now + 0.1 + 0.03 * len(word) + rng.uniform(0, 0.1), 2)
            sides[caller].append((now, end, word, word.lower()))
            now = round(end + (rng.uniform(0, 0.2) if mark else 0), 2)
        now = round(now + rng.uniform(0.1, 0.6), 2)
    return rows, sides


def _misheard(lines):
    """Results of eight words, in which `the` is heard as `a`."""
    heard = {"the": "a", "uh": "%HESITATION", "um": "%HESITATION", "i": "I"}
    words = [[heard.get(word, word), start, end] for start, end, _, word in lines]
    return [words[index : index + 8] for index in range(0, len(words), 8)]


@pytest.fixture
def tiny_switchboard(tmp_path):
    """Empty at first: `tiny_switchboard.build(train=20, audio=True)` fills it."""
    return TinySwitchboard(tmp_path)
