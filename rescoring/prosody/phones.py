"""Vowel, coda and syllable durations, where the input has a phone alignment."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from rescoring.prosody.timing import Features
from rescoring.transcript import Phone, Word

_VOWEL_LETTERS = "aeiouyɑɒɐæɛɜɝɚəɪɨɔʊʌøœɯɤʉ"  # the first letter of a vowel, in ARPAbet or IPA
_NAMES = (
    "vowel_seconds", "coda_seconds", "syllable_seconds", "vowel_lengthening_log",
    "coda_lengthening_log", "syllable_lengthening_log", "longest_vowel_lengthening_log",
    "phones_lengthening_log",
)  # fmt: skip


@cache
def _base(symbol: str) -> str:
    """`AH0_E` is `ah`: without Kaldi's position or a stress digit."""
    return symbol.split("_")[0].rstrip("012").lower()


def _is_vowel(phone: Phone) -> bool:
    base = _base(phone.symbol)
    return base[:1] in _VOWEL_LETTERS and base != "y"  # ARPAbet's Y is a glide


def _log_seconds(phone: Phone) -> float:
    return math.log(max(round(phone.end - phone.start, 4), 0.01))


def phone_norms(words: Iterable[Word]) -> dict[str, float]:
    """The mean log duration of each phone."""
    logs = defaultdict(list)
    for word in words:
        for phone in word.phones:
            logs[_base(phone.symbol)].append(_log_seconds(phone))
    return {phone: round(float(np.mean(values)), 4) for phone, values in sorted(logs.items())}


def phone_durations(words: Sequence[Word], norms: Mapping[str, float]) -> Features:
    """Of each word's last syllable, whose onset is the consonant before its vowel. Lengthening is
    the mean log ratio to each phone's norm, less the speaker's own mean of it."""
    rows = np.full((len(words), len(_NAMES)), np.nan)
    for row, word in zip(rows, words, strict=True):
        phones = word.phones
        if not phones:
            continue
        longer = [_log_seconds(p) - norms.get(_base(p.symbol), math.nan) for p in phones]
        vowels = [index for index, phone in enumerate(phones) if _is_vowel(phone)] or [0]
        vowel = vowels[-1]
        onset = vowel - 1 if vowel > 0 and vowel - 1 not in vowels else vowel
        row[:3] = np.round(
            [
                phones[vowel].end - phones[vowel].start,
                phones[-1].end - phones[vowel].end,
                phones[-1].end - phones[onset].start,
            ],
            4,
        )
        parts = (longer[vowel : vowel + 1], longer[vowel + 1 :], longer[onset:])
        row[3:6] = [sum(part) / len(part) if part else math.nan for part in parts]
        row[6:] = max(longer[index] for index in vowels), sum(longer) / len(longer)
    known = rows[np.isfinite(rows[:, -1]), -1]
    rows[:, 3:] -= known.sum() / (len(known) + 4)  # shrunk, for a speaker with few words
    return dict(zip(_NAMES, rows.T, strict=True))
