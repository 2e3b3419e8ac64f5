"""IBM Watson's incremental results, as released by Hough and Schlangen."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rescoring.errors import InputError
from rescoring.files import read_text
from rescoring.transcript import Word

_SPELLINGS = {"%hesitation": "uh", "****": "<unk>"}  # the stars hide a swear word
_VISIBLE = re.compile(r"\S")


class Result(NamedTuple):
    words: list[Word]  # of the best hypothesis, the only one with times
    alternatives: list[dict[str, Any]]  # best first: `text`, and `confidence` where there is one


def read_results(path: Path) -> list[Result]:
    """The final results of one side."""
    try:
        finals = [
            _result(result["alternatives"])
            for message in _messages(read_text(path))
            for result in message.get("results", ())
            if result["final"]
        ]
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: {error.msg}; get the file again") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError(
            f"{path}: expected Watson's results, with alternatives and their timestamps"
        ) from None
    return [result for result in finals if result.words]


def _messages(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while start := _VISIBLE.search(text, position):
        message, position = decoder.raw_decode(text, start.start())
        yield message


def _result(hypotheses: list[dict[str, Any]]) -> Result:
    words = [
        Word(_spelling(word), float(start), float(end))
        for word, start, end in hypotheses[0]["timestamps"]
    ]
    if not all(0 <= start <= end < math.inf for _, start, end in hypotheses[0]["timestamps"]):
        raise ValueError("impossible times")
    alternatives = [
        {"text": " ".join(map(_spelling, hypothesis["transcript"].split()))}
        | ({"confidence": float(hypothesis["confidence"])} if "confidence" in hypothesis else {})
        for hypothesis in hypotheses
    ]
    return Result(words, alternatives)


def _spelling(word: str) -> str:
    word = word.lower().rstrip(".")  # a spelled letter is `K.`
    return _SPELLINGS.get(word, word)
