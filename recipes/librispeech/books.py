"""Project Gutenberg books as LibriSpeech would transcribe them, with `, . ?` and case kept."""

import re
import unicodedata
from pathlib import Path

from rescoring.files import read_text

_BODY = re.compile(r"\*\*\* ?START OF.*?\n(.*)\*\*\* ?END OF", re.DOTALL)
_SPOKEN = {"Mr": "Mister", "Mrs": "Missus", "Dr": "Doctor", "St": "Saint"}
_STEPS = [
    (r"\[.*?\]|[_*]", ""),  # footnotes and emphasis
    (r"[‘’]", "'"),
    (r"\b(Mrs?|Dr|St)\b\.?", lambda title: _SPOKEN[title[1]]),
    (r"\b([A-HJ-Z])\.(?= ?[A-Z])", r"\1 "),  # an initial
    (r"[;!…]", "."),
    (r"--+|[:—–()]", ","),
    (r"(?<![A-Za-z])'|(?<!in)'(?![A-Za-z])|[^\w',.?]", " "),  # quotes and hyphens
    (r" ?[,.? ]*\?[,.? ]*", "? "),
    (r" ?[,. ]*\.[,. ]*", ". "),
    (r" ?,[, ]*", ", "),
]


def with_three_marks(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKD", text).split())
    text = re.sub("[\u0300-\u036f]", "", text)
    for pattern, replacement in _STEPS:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return " ".join(text.split()).lstrip(",.? ")


def read_books(folder: Path) -> list[str]:
    """The text of each book, less its headings and the sentences that hold figures."""
    books = []
    for path in sorted(folder.rglob("*.txt")):
        text = read_text(path)
        text = body[1] if (body := _BODY.search(text)) else text
        paragraphs = map(with_three_marks, re.split(r"\n\s*\n", text))
        prose = (p for p in paragraphs if p.endswith((",", ".", "?")) and not p.isupper())
        sentences = re.split(r"(?<=[.?]) ", " ".join(prose))
        books.append(" ".join(s for s in sentences if not re.search(r"\d", s)))
    return books
