"""The Switchboard Dialog Act corpus: sentences with their acts, marks and repairs."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rescoring.errors import InputError
from rescoring.files import read_text

SIDES = ("A", "B")

# The clustering into 42 tags of the SWBD-DAMSL coders' manual (Jurafsky, Shriberg and Biasca),
# under the names that Potts's release gives them.
_WHOLE_TAGS = {"qy^d": "qy^d", "qw^d": "qw^d", "b^m": "b^m", "nn^e": "ng", "ny^e": "na"}
_MERGED_TAGS = {"qr": "qy", "fe": "ba", "fx": "sv"} | {
    tag: cluster
    for cluster in ("oo_co_cc", "aap_am", "arp_nd", 'fo_o_fw_"_by_bc')
    for tag in cluster.split("_")
}
_QUESTIONS = frozenset({"qy", "qw", "qy^d", "qw^d", "qo", "qh", "qrr", "bh", "^g"})
_ACTS = _QUESTIONS.union(
    _WHOLE_TAGS.values(),
    _MERGED_TAGS.values(),
    ("sd", "b", "aa", "%", "x", "ny", "fc", "nn", "bk", "h", "^q", "bf", "ad", "^2", "^h"),
    ("ar", "br", "no", "fp", "t1", "t3", "bd", "fa", "ft"),
)
_CONTINUATION = "+"
_UNINTERPRETABLE = "%"

_COMMENT = re.compile(
    r"""\*\[\[.*             # a coder's note ends the row
    | <+[^<>]*>+             # <noise>, <<a transcriber's note>>
    | \{(?![A-F]\b)[^{}]*\}  # {very faint}
    | \[\w+\]                # [Children]
    """,
    re.VERBOSE | re.DOTALL,
)
_TOKEN = re.compile(
    r"""\{[A-F]\b | --+                            # markup that must not be read as part of a word
    | (?P<word>-?'?\w[\w'&]*(?:-[\w']+)*(?:-(?!-))?) (?:(?<=\b[MD]r|\bMs|\bSt)\.|(?<=\bMrs)\.)?
    | (?P<mark>[,.?!;:])
    | (?P<bracket>[][+])
    """,
    re.VERBOSE,
)
_MARKS = {",": ",", ";": ",", ":": ",", ".": ".", "!": ".", "?": "?"}
_ABANDONED = re.compile(r"(?<!-)-\s*/\W*$")
# Some brackets are never closed; a stray `+` far on must not turn all between into a reparandum.
_LONGEST_REPARANDUM = 40


@dataclass(slots=True)
class Token:
    """A word as its transcriber wrote it."""

    word: str
    mark: str = ""
    reparandum: int | None = None  # the same number for all words of one outermost reparandum


@dataclass(slots=True)
class Utterance:
    """A sentence: a row with its continuations, whatever slashes they hold."""

    caller: str
    act: str
    tokens: list[Token] = field(default_factory=list)
    abandoned: bool = False

    @property
    def transcribed(self) -> str:
        return " ".join(token.word + token.mark for token in self.tokens)

    @property
    def final_mark(self) -> str:
        asks = self.act in _QUESTIONS and not self.abandoned
        return "?" if asks or self.tokens[-1].mark == "?" else "."


def cluster_act(tag: str) -> str:
    """One of the 42 tags, or `+`. Of two tags the first counts; `*` and `@` flag errors."""
    tag = re.split("[,;]", re.sub(r"[*@\s]", "", tag))[0]
    if tag in _WHOLE_TAGS:
        return _WHOLE_TAGS[tag]
    base = tag[:1] + re.split(r"[(^]", tag[1:])[0]
    return _MERGED_TAGS.get(base, base)


def read_utterances(path: Path) -> list[Utterance]:
    """A call's sentences in the order in which they begin, those without words included."""
    utterances: list[Utterance] = []
    latest: dict[str, Utterance] = {}
    repairs = {caller: _Repairs() for caller in SIDES}
    for caller, act, text in _rows(path):
        if act != _CONTINUATION or caller not in latest:
            latest[caller] = Utterance(caller, _UNINTERPRETABLE if act == _CONTINUATION else act)
            utterances.append(latest[caller])
        text = _COMMENT.sub(" ", text.replace("’", "'"))
        latest[caller].tokens += _tokens(text, repairs[caller])
        latest[caller].abandoned = bool(_ABANDONED.search(text))
    if not any(utterance.tokens for utterance in utterances):
        raise InputError(f"{path}: no row has words; get the file again")
    return utterances


def _rows(path: Path) -> Iterator[tuple[str, str, str]]:
    reader = csv.reader(io.StringIO(read_text(path), newline=""))
    try:
        rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}; get the file again") from None
    header = [name.strip().lower() for name in rows[0][1]] if rows else []
    names = ("caller", "act_tag", "text")
    if not set(names) <= set(header):
        raise InputError(f"{path}:1: expected swda's comma-separated columns {', '.join(names)}")
    columns = [header.index(name) for name in names]
    for number, row in rows[1:]:
        if len(row) <= max(columns):
            raise InputError(f"{path}:{number}: the row is cut short; get the file again")
        caller, tag, text = (row[column].strip() for column in columns)
        caller, act = caller.lstrip("@").upper(), cluster_act(tag.lower())
        if caller not in SIDES:
            raise InputError(f"{path}:{number}: the caller is {caller!r}; it must be A or B")
        if act not in _ACTS and act != _CONTINUATION:
            raise InputError(f"{path}:{number}: {tag!r} is not a SWBD-DAMSL tag; correct it")
        yield caller, act, text


@dataclass(slots=True)
class _Repairs:
    """One caller's words so far, and where the open `[ replaced + repair ]` brackets began."""

    tokens: list[Token] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)

    def take(self, bracket: str) -> None:
        if bracket == "[":
            self.starts.append(len(self.tokens))
        elif bracket == "]":
            del self.starts[-1:]
        elif self.starts and len(self.tokens) - self.starts[-1] <= _LONGEST_REPARANDUM:
            for token in self.tokens[self.starts[-1] :]:
                token.reparandum = self.starts[-1]


def _tokens(text: str, repairs: _Repairs) -> list[Token]:
    tokens: list[Token] = []
    for word, mark, bracket in _TOKEN.findall(text):
        if word:
            tokens.append(Token(word))
            repairs.tokens.append(tokens[-1])
        elif bracket:
            repairs.take(bracket)
        elif mark and tokens and tokens[-1].mark != "?":
            tokens[-1].mark = _MARKS[mark]
    return tokens
