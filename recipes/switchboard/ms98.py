"""Mississippi State's corrected words and times, each beside the Treebank word that it replaces."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rescoring.errors import InputError
from rescoring.files import read_text
from rescoring.transcript import Seconds

CONTINUED = "+++"  # in either column: the word of the line before goes on
_NO_WORD = re.compile(r"---|<.*>|\[(silence|noise|laughter|vocalized-noise)\]", re.IGNORECASE)
_TAGS = frozenset({"<SUB>", "<INS>", "<DEL>", "<CONT>"})


class Line(NamedTuple):
    """Either word may be empty, where that transcript has none."""

    start: Seconds
    end: Seconds
    treebank: str
    spoken: str


@lru_cache(maxsize=1 << 16)
def spoken_form(token: str) -> str:
    """What was said: `h[ow]-` is `h-`, `[laughter-no]` is `no`, and `[noise]` is nothing."""
    if _NO_WORD.fullmatch(token):
        return ""
    token = re.sub(r"^\[laughter-(.*)\](-?)$", r"\1\2", token, flags=re.IGNORECASE)
    token = re.sub(r"^\[(.*)/.*\]$", r"\1", token)  # [as said/as meant]
    return re.sub(r"\[[^][]*\]|[{}]|_1", "", token)


def read_lines(path: Path) -> list[Line]:
    """One side of a call, less its silences and noises."""
    lines: list[Line] = []
    latest_start = 0.0
    for number, text in enumerate(read_text(path).splitlines(), 1):
        fields = text.split()
        if not fields or fields[0].startswith("#"):
            continue
        try:
            tagged = len(fields) > 6 or fields[4].upper() in _TAGS  # a few tags are mistyped
            treebank, spoken = map(spoken_form, fields[4 + tagged :])
            start, end = float(fields[2]), float(fields[3])
        except (IndexError, ValueError):
            raise InputError(
                f"{path}:{number}: a line must be: id turn start end [tag] treebank-word ms98-word"
            ) from None
        if spoken and spoken != CONTINUED:
            if not latest_start <= start <= end < math.inf:
                raise InputError(f"{path}:{number}: the times are out of order; correct them")
            latest_start = start
        if treebank or spoken:
            lines.append(Line(start, end, treebank, spoken))
    return lines
