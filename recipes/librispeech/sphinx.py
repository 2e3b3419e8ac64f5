"""PocketSphinx as aligner and recognizer. Each clip's result is cached under its input's hash."""

import gzip
import hashlib
import json
import re
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import soundfile
from pocketsphinx import Decoder

from rescoring.files import replacing

FRAME_SECONDS = 0.01

# Enough spelling-to-sound to align a name that the dictionary lacks.
LETTER_PHONES = {
    "ch": "CH", "sh": "SH", "th": "TH", "ph": "F", "ng": "NG", "ee": "IY", "oo": "UW", "ou": "AW",
    "qu": "K W", "ck": "K", "er": "ER", "a": "AH", "b": "B", "c": "K", "d": "D", "e": "EH",
    "f": "F", "g": "G", "h": "HH", "i": "IH", "j": "JH", "k": "K", "l": "L", "m": "M", "n": "N",
    "o": "OW", "p": "P", "q": "K", "r": "R", "s": "S", "t": "T", "u": "AH", "v": "V", "w": "W",
    "x": "K S", "y": "IY", "z": "Z",
}  # fmt: skip


@cache
def _recognizer() -> Decoder:
    return Decoder(loglevel="FATAL")


@cache
def _aligner() -> Decoder:
    return Decoder(lm=None, bestpath=False, beam=1e-80, wbeam=1e-60, pbeam=1e-80, loglevel="FATAL")


def _decode(decoder: Decoder, samples: bytes) -> None:
    decoder.reinit_feat()  # or the noise estimate carries over, and results depend on clip order
    decoder.start_utt()
    decoder.process_raw(samples, full_utt=True)
    decoder.end_utt()


def _guess_phones(word: str) -> str:
    """Read a spelling as its longest dictionary words, and letter by letter between them."""
    rest, phones = re.sub("[^a-z]", "", word), []
    while rest:
        for size in range(len(rest), 0, -1):
            piece = rest[:size]
            if found := _aligner().lookup_word(piece) if size > 3 else LETTER_PHONES.get(piece):
                break
        phones.append(str(found))
        rest = rest[size:]
    return " ".join(phones) or "AH"


def _cached(path: Path, audio: Path, text: str, compute: Callable[[bytes], Any]) -> Any:
    key = hashlib.sha256(audio.read_bytes() + (version("pocketsphinx") + text).encode()).hexdigest()
    if path.exists() and (stored := json.loads(path.read_text()))["key"] == key:
        return stored["value"]
    value = compute(soundfile.read(audio, dtype="int16")[0].tobytes())
    with replacing(path) as partial:
        partial.write_text(json.dumps({"key": key, "value": value}))
    return value


def _span(name: str, start_frame: int, frames: int) -> tuple[str, float, float]:
    symbol = re.sub(r"\(\d+\)$", "", name)
    return symbol, round(start_frame * FRAME_SECONDS, 2), round(frames * FRAME_SECONDS, 2)


def align(audio: Path, text: str, folder: Path) -> dict[str, list[Any]] | None:
    """The `word` and `phone` tiers as (symbol, start, duration), or None if alignment fails."""

    def compute(samples: bytes) -> dict[str, list[Any]] | None:
        decoder, words = _aligner(), text.split()
        for word in words:
            if decoder.lookup_word(word) is None:
                decoder.add_word(word, _guess_phones(word), update=False)
        try:
            decoder.set_align_text(text)
            _decode(decoder, samples)
            decoder.set_alignment()
            _decode(decoder, samples)
        except RuntimeError:
            return None
        tiers: dict[str, list[Any]] = {"word": [], "phone": []}
        for word in decoder.get_alignment():
            if word.name[0] not in "<[":
                tiers["word"].append(_span(word.name, word.start, word.duration))
                tiers["phone"] += [_span(phone.name, phone.start, phone.duration) for phone in word]
        return tiers if [symbol for symbol, *_ in tiers["word"]] == words else None

    return _cached(folder / f"{audio.stem}.json", audio, text, compute)


def recognize(audio: Path, folder: Path) -> list[Any]:
    """The recognizer's words as (word, start, duration); its lattice is `<clip>.slf.gz`."""

    def compute(samples: bytes) -> list[Any]:
        decoder = _recognizer()
        _decode(decoder, samples)
        decoder.get_prob()  # fills in the link posteriors
        with tempfile.NamedTemporaryFile() as slf, replacing(lattice) as partial:
            decoder.get_lattice().write_htk(slf.name)
            partial.write_bytes(gzip.compress(Path(slf.name).read_bytes(), compresslevel=3))
        return [
            _span(word.word, word.start_frame, word.end_frame + 1 - word.start_frame)
            for word in decoder.seg()
            if word.word[0] not in "<["
        ]

    lattice, words = folder / f"{audio.stem}.slf.gz", folder / f"{audio.stem}.json"
    if not lattice.exists():
        words.unlink(missing_ok=True)
    return list(_cached(words, audio, "", compute))
