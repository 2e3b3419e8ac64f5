"""ARPA files, plain or gzipped."""

import gzip
import re
from pathlib import Path

import numpy as np

from rescoring.errors import InputError
from rescoring.files import read_bytes, replacing
from rescoring.lattice import Floats, Ints
from rescoring.lm import arpa_scanner as scanner
from rescoring.lm.model import NgramLM
from rescoring.lm.trie import (
    LOG_10,
    MAX_ORDER,
    RESERVED,
    UNKNOWN,
    build_trie,
    from_grammar,
)

_MISSING_UNKNOWN = -100 * LOG_10  # what KenLM gives `<unk>` when the file has none
_LINES_AT_ONCE = 1 << 16

_DATA = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\\data\\[ \t\r]*$", re.I | re.M)
_COUNT = re.compile(rb"\s*ngram[ \t]+(\d{1,9})[ \t]*=[ \t]*(\d{1,18})[ \t\r]*\n", re.I)
_FIELD = re.compile(rb"\s*(\S{0,60})")
_FAULTS = {
    scanner.TOO_MANY: "there are more {order}-grams than the header's {count}; correct the header",
    scanner.BAD_PROBABILITY: '"{field}" is not a log10 probability; it must be a number up to 0',
    scanner.BAD_FIELDS: "this is no {order}-gram; a line is: log10-probability, {order} word(s), "
    "and perhaps a back-off weight",
    scanner.UNLISTED_WORD: 'the word "{field}" is not among the 1-grams; list it there',
    scanner.REPEATED_WORD: 'the 1-gram "{field}" is listed twice; keep one',
}


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.data, self.at = path, read_bytes(path), 0
        if not self.data.endswith(b"\n"):
            self.data += b"\n"

    def error(self, message: str) -> InputError:
        line = self.data.count(b"\n", 0, min(self.at, len(self.data) - 1)) + 1
        return InputError(f"{self.path}:{line}: {message}")

    def field(self) -> str:
        """Move to the next field and return it."""
        match = _FIELD.match(self.data, self.at)
        assert match
        self.at = match.start(1)
        return match[1].decode(errors="replace")

    def heading(self, expected: str) -> None:
        found = self.field()
        if found.lower() != expected:
            raise self.error(f'expected {expected} but found "{found}"; check the header\'s counts')
        self.at += len(expected)

    def header(self) -> list[int]:
        match = _DATA.search(self.data)
        if not match:
            raise self.error("there is no \\data\\ line; give an ARPA file, as UTF-8 text or .gz")
        if self.data.rfind(b"\\end\\") < 0 and self.data.rfind(b"\\END\\") < 0:
            self.at = len(self.data)
            raise self.error("the file stops before \\end\\, so it is truncated; copy it again")
        self.at, counts = match.end(), list[int]()
        while (match := _COUNT.match(self.data, self.at)) and int(match[1]) == len(counts) + 1:
            self.at = match.end()
            counts.append(int(match[2]))
        if not counts:
            raise self.error('the header has no counts; follow \\data\\ with "ngram 1=COUNT"')
        if len(counts) > MAX_ORDER:
            raise self.error(f"the order is {len(counts)}; use a model of {MAX_ORDER} or less")
        return counts

    def sections(self) -> tuple[list[str], list[Ints], list[Floats]]:
        """The unigrams' spellings and, for each order, what `scan_section` fills."""
        counts = self.header()
        # A line of n words takes at least 2n + 2 bytes, so a wild count allocates nothing wild.
        sizes = [min(count, len(self.data) // (2 * n + 2)) for n, count in enumerate(counts, 1)]
        slots = np.full(4 << sizes[0].bit_length(), -1, np.int32)
        spans = np.empty((sizes[0], 2), np.int64)
        rows, scores = [], []
        for order, (count, size) in enumerate(zip(counts, sizes, strict=True), 1):
            self.heading(f"\\{order}-grams:")
            rows.append(np.empty((size, order), np.int32))
            scores.append(np.empty((size, 2)))
            outcome, self.at, found = scanner.scan_section(
                np.frombuffer(self.data, np.uint8), self.at, slots, spans, rows[-1], scores[-1]
            )
            if outcome != scanner.DONE:
                field = "" if outcome == scanner.BAD_FIELDS else self.field()
                raise self.error(_FAULTS[outcome].format(order=order, count=count, field=field))
            if found != count:
                raise self.error(
                    f"the header promises {count} {order}-grams but there are {found}; "
                    "correct the header or copy the file again"
                )
        self.heading("\\end\\")
        words = []
        for self.at, end in spans.tolist():
            try:
                words.append(self.data[self.at : end].decode())
            except UnicodeDecodeError:
                raise self.error("this is not UTF-8 text; save it as UTF-8") from None
        return words, rows, scores


def read_arpa(path: Path | str) -> NgramLM:
    """Prefixes and suffixes that pruning took out are put back, with their backed-off scores."""
    listed, rows, scores = _Reader(Path(path)).sections()
    if "<unk>" not in listed:
        listed = ["<unk>" if word == "<UNK>" else word for word in listed]
    for mark in ("<s>", "</s>"):
        if mark not in listed:
            raise InputError(f"{path}: {mark} is not among the 1-grams; train with sentence marks")
    ids = {word: index for index, word in enumerate(dict.fromkeys((*RESERVED, *listed)))}
    words, id_of = list(ids), np.array([ids[word] for word in listed], np.int32)
    rows = [id_of[level] for level in rows]
    if "<eps>" in listed:  # a symbol table's first entry, which no text holds
        scores = [part[level.all(axis=1)] for level, part in zip(rows, scores, strict=True)]
        rows = [level[level.all(axis=1)] for level in rows]

    trie, nodes = build_trie(len(words), rows[1:])
    log_prob, backoff = np.full(trie.size, np.nan), np.zeros(trie.size)
    log_prob[0], log_prob[UNKNOWN] = 0, _MISSING_UNKNOWN
    for level, at, score in zip(trie.levels, [rows[0][:, 0], *nodes], scores, strict=True):
        if (times := np.bincount(at - level.start)).max(initial=0) > 1:
            node = level.start + int(times.argmax())
            ngram = " ".join(words[word] for word in trie.rows(slice(node, node + 1))[0])
            raise InputError(f'{path}: the n-gram "{ngram}" is listed twice; keep one')
        log_prob[at], backoff[at] = score[:, 0] * LOG_10, score[:, 1] * LOG_10
        added = level.start + np.flatnonzero(np.isnan(log_prob[level]))
        log_prob[added] = backoff[trie.parent[added]] + log_prob[trie.suffix[added]]
    return NgramLM.from_trie(words, trie, log_prob, backoff)


def write_arpa(lm: NgramLM, path: Path | str) -> None:
    for word in lm.words:
        if not re.fullmatch(r"[^\0- ]+", word):
            raise InputError(f"{path}: ARPA cannot hold the word {word!r}; remove its white space")
    trie, log_prob, backoff = from_grammar(lm.grammar, lm.counts)
    # A back-off weight above one can lift a restored n-gram past certainty, which readers refuse.
    log_prob = np.minimum(log_prob, 0)
    spellings = np.array(lm.words, object)
    with (
        replacing(Path(path)) as partial,
        gzip.open(partial, "wb", 4)
        if partial.suffix.lower() == ".gz"
        else partial.open("wb") as out,
    ):
        counts = "".join(f"ngram {order}={count}\n" for order, count in enumerate(lm.counts, 1))
        out.write(f"\\data\\\n{counts}".encode())
        for order, level in enumerate(trie.levels, 1):
            out.write(f"\n\\{order}-grams:\n".encode())
            for start in range(level.start, level.stop, _LINES_AT_ONCE):
                part = slice(start, min(start + _LINES_AT_ONCE, level.stop))
                lines = zip(
                    (log_prob[part] / LOG_10).tolist(),
                    map(" ".join, spellings[trie.rows(part)].tolist()),
                    (backoff[part] / LOG_10).tolist(),
                    strict=True,
                )
                text = "".join(
                    f"{score:.7g}\t{ngram}\t{weight:.7g}\n" if weight else f"{score:.7g}\t{ngram}\n"
                    for score, ngram, weight in lines
                )
                out.write(text.encode())
        out.write(b"\n\\end\\\n")
