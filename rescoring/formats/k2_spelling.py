"""How a recognizer's tokens spell its words: by letters or sentencepiece units, or by a lexicon."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from rescoring.errors import InputError
from rescoring.files import read_text
from rescoring.formats.k2_search import INNER, OPENING, SILENT, Longs, Spellings
from rescoring.lattice import Ints
from rescoring.spelling import UNKNOWN_WORDS, is_spoken, without_variant

Lexicon = Mapping[str, Sequence[Sequence[str]]]  # each word's pronunciations

_OPENER = "▁"
_SEPARATORS = frozenset({"|", "<space>"})
_SILENCES = frozenset({"SIL", "sil", "sp"})
_UNKNOWN_LETTERS = "\ufffd"
_NUMBER = re.compile(r"-?\d*\.\d+(e-?\d+)?|\d+")
_MAX_TOKEN_ID = 1 << 22


def read_lexicon(path: Path) -> Lexicon:
    """`word token...` on each line; a probability after the word and a last `#1` are skipped."""
    return _parse_lexicon(read_text(path), path)


@lru_cache(maxsize=1)
def _parse_lexicon(text: str, path: Path) -> Lexicon:
    lexicon: dict[str, list[Sequence[str]]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith((";;;", "# ")):
            continue
        word, *tokens = line.split()
        if len(tokens) > 1 and "." in tokens[0] and _NUMBER.fullmatch(tokens[0]):
            del tokens[0]
        if not (tokens := [token for token in tokens if not re.fullmatch(r"#\d+", token)]):
            raise InputError(f"{path}:{number}: a line of a lexicon is: word token token...")
        lexicon.setdefault(without_variant(word), []).append(tokens)
    return lexicon


def _ragged(rows: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    first = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return first, np.array([value for row in rows for value in row], np.int32)


def _kind(token: str) -> int:
    if token in _SEPARATORS or token in _SILENCES or not is_spoken(token):
        return SILENT
    return OPENING if token.startswith(_OPENER) else INNER


@dataclass(frozen=True, eq=False)
class Tables:
    """A recognizer's symbols. Token 0 is blank, whatever its name."""

    tokens: Mapping[int, str]
    words: Mapping[int, str] | None = None
    lexicon: Lexicon | None = None

    @cached_property
    def _symbols(self) -> list[str]:
        if not 0 < max(self.tokens, default=0) < _MAX_TOKEN_ID:
            raise InputError(f"the token table's ids must lie between 0 and {_MAX_TOKEN_ID}")
        return ["", *(self.tokens.get(token, "") for token in range(1, max(self.tokens) + 1))]

    @cached_property
    def _has_pieces(self) -> bool:
        return any(token.startswith(_OPENER) for token in self._symbols)

    @cached_property
    def _kinds(self) -> Ints:
        kinds = [_kind(token) for token in self._symbols]
        if self._has_pieces:  # `sp` is then part of a word
            kinds = [
                INNER if token in _SILENCES else kind
                for token, kind in zip(self._symbols, kinds, strict=True)
            ]
        return np.array(kinds, np.int32)

    @cached_property
    def _token_ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self._symbols) if token}

    @cached_property
    def _letters(self) -> list[str]:
        return [
            _UNKNOWN_LETTERS if token.lower() in UNKNOWN_WORDS else token.lower()
            for token in self._symbols
        ]

    @cached_property
    def _letter_units(self) -> tuple[Ints, Ints]:
        return _ragged([[ord(letter) for letter in token] for token in self._letters])

    @cached_property
    def _foreign_letters(self) -> re.Pattern[str]:
        """Sentencepiece gives one `<unk>` for each run of letters that it does not know."""
        known = {letter for token in self._letters if is_spoken(token) for letter in token}
        return re.compile(f"[^{re.escape(''.join(sorted(known)) + _OPENER)}]+")

    def _token_units(self) -> tuple[Ints, Ints]:
        ids = np.arange(len(self._symbols) + 1, dtype=np.int32)
        return ids, ids[:-1]

    def _pronunciations(self, word: str) -> Iterable[Sequence[int]]:
        if self.lexicon is None:
            opener, letters = _OPENER * self._has_pieces, word.lower()
            texts = {self._foreign_letters.sub(_UNKNOWN_LETTERS, letters)}
            if letters in UNKNOWN_WORDS or not is_spoken(word):
                texts |= {_UNKNOWN_LETTERS, letters}
            return [[ord(letter) for letter in opener + text] for text in sorted(texts)]
        if word not in self.lexicon:
            raise InputError(
                f"has the word {word!r}, which the lexicon lacks;"
                " the word table or the lexicon is probably the wrong one"
            )
        try:
            return [
                [self._token_ids[token] for token in tokens if token not in _SEPARATORS]
                for tokens in self.lexicon[word]
            ]
        except KeyError as error:
            raise InputError(
                f"has the word {word!r}, whose token {error} the token table lacks;"
                " the token table or the lexicon is probably the wrong one"
            ) from None

    def spellings_of(self, words: Sequence[str]) -> Spellings:
        """The trie of these words, which it numbers from 1."""
        nodes: dict[int, int] = {}
        ending: list[list[int]] = [[]]
        for number, word in enumerate(words, 1):
            for units in self._pronunciations(word):
                node = 0
                for unit in units:
                    node = nodes.setdefault(node << 32 | unit, len(ending))
                    if node == len(ending):
                        ending.append([])
                if number not in ending[node][-1:]:
                    ending[node].append(number)
        spelled = self._letter_units if self.lexicon is None else self._token_units()
        edges = np.array(list(nodes), np.int64)
        return Spellings(True, self._kinds, *spelled, edges, *_ragged(ending))

    def open_spellings(self) -> Spellings:
        """For lattices without word labels, where any run of tokens is a word."""
        if not self._has_pieces and not _SEPARATORS & self._token_ids.keys():
            raise InputError(
                "has no word labels, and its token table has neither ▁ nor | to part words;"
                " decode with a lexicon, or check the token table"
            )
        edges = np.zeros(0, np.int64)
        return Spellings(False, self._kinds, *self._token_units(), edges, *_ragged([]))

    def spelled(self, edges: Longs, node: int) -> str:
        """The word at a node of a trie that grew from `open_spellings`."""
        pieces = []
        while node:
            node, token = divmod(int(edges[node - 1]), 1 << 32)
            pieces.append(self._symbols[token])
        return "".join(reversed(pieces)).replace(_OPENER, "")
