"""Carrying swda's sentences, marks and repairs over to ms98's words, by alignment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from recipes.switchboard.ms98 import CONTINUED, Line
from recipes.switchboard.swda import Token, Utterance
from rescoring.transcript import Seconds, Word

# swda's `{F ...}` also holds "oh" and "huh", which are interjections and no filled pauses.
_FILLED_PAUSES = frozenset({"uh", "um"})
_PRONOUN_I = re.compile(r"^i(?=$|['-](?:m|d|ll|ve)?$)")  # ms98 has capitals for names only


@dataclass(slots=True)
class Labelled:
    """A word with what swda says of it."""

    spelling: str
    mark: str = ""
    edited: bool = False
    start: Seconds | None = None
    end: Seconds | None = None
    source: int | None = None  # its index among the side's swda words; None if only ms98 has it


def treebank_words(lines: Sequence[Line]) -> list[str]:
    return [line.treebank.lower() for line in lines if line.treebank not in ("", CONTINUED)]


def swda_words(utterances: Sequence[Utterance]) -> list[str]:
    return [token.word.lower() for utterance in utterances for token in utterance.tokens]


def untimed_words(utterance: Utterance) -> list[Labelled]:
    return [
        Labelled(token.word, token.mark, token.reparandum is not None) for token in utterance.tokens
    ]


def timed_words(utterances: Sequence[Utterance], lines: Sequence[Line]) -> list[list[Labelled]]:
    """ms98's words for each sentence of one side; none for a sentence that ms98 did not hear."""
    tokens = [token for utterance in utterances for token in utterance.tokens]
    owners = [index for index, utterance in enumerate(utterances) for _ in utterance.tokens]
    sentences: list[list[Labelled]] = [[] for _ in utterances]
    sources = _sources(swda_words(utterances), lines)
    pairs = zip(lines, sources, strict=True)
    owner = next((owners[s] for line, s in pairs if s is not None and _is_spoken(line)), 0)
    for line, source in zip(lines, sources, strict=True):
        if source is None:
            if _is_spoken(line):
                sentences[owner].append(Labelled(_cased(line.spoken), "", False, *line[:2]))
            continue
        token, words = tokens[source], sentences[owners[source]]
        if _is_spoken(line):
            owner = owners[source]
            if words and words[-1].source == source:  # `eighty-three,` is `eighty three,`
                words[-1].mark = ""
            opens = not words and token is utterances[owner].tokens[0]
            spelling = _carried_case(line.spoken, token.word, opens)
            edited = token.reparandum is not None
            words.append(Labelled(spelling, token.mark, edited, line.start, line.end, source))
        elif words and token.mark:  # `going to,` is `gonna,`
            words[-1].mark = token.mark
    _fill_reparanda([word for words in sentences for word in words], tokens)
    return sentences


def finished(words: Sequence[Labelled], final_mark: str) -> list[Word]:
    """A sentence's words, with commas as its only inner marks."""
    marks = ["," if word.mark else "" for word in words[:-1]] + [final_mark]
    return [
        Word(
            word.spelling.lower(),
            word.start,
            word.end,
            text=word.spelling + mark,
            disfluency=_disfluency(word),
        )
        for word, mark in zip(words, marks, strict=True)
    ]


def _disfluency(word: Labelled) -> str | None:
    # Edited-word F1 counts every word under the Treebank's EDITED nodes, filled pauses included.
    if word.edited:
        return "edited"
    return "filler" if word.spelling.lower() in _FILLED_PAUSES else None


def _is_spoken(line: Line) -> bool:
    return line.spoken not in ("", CONTINUED)


def _sources(words: Sequence[str], lines: Sequence[Line]) -> list[int | None]:
    """For each line, the index of its swda word.

    ms98's Treebank column is nearly swda's text, and was aligned to the spoken words by hand.
    """
    matches: dict[int, int] = {}
    for block in Levenshtein.opcodes(treebank_words(lines), words):
        old, new = range(block.src_start, block.src_end), range(block.dest_start, block.dest_end)
        matches.update(zip(old, new, strict=False))
    sources, position = [], -1
    for line in lines:
        position += line.treebank not in ("", CONTINUED)
        sources.append(matches.get(position) if line.treebank else None)
    return sources


def _fill_reparanda(words: Sequence[Labelled], tokens: Sequence[Token]) -> None:
    """A word that only ms98 has is edited if it lies between two words of one reparandum."""
    between: list[Labelled] = []
    previous = None
    for word in words:
        if word.source is None:
            between.append(word)
            continue
        reparandum = tokens[word.source].reparandum
        for inner in between:
            inner.edited = reparandum is not None and reparandum == previous
        between, previous = [], reparandum


def _cased(spoken: str) -> str:
    return _PRONOUN_I.sub("I", spoken)


def _carried_case(spoken: str, written: str, opens_sentence: bool) -> str:
    if spoken.lower() == written.lower():
        return written
    if opens_sentence and written[0].isupper() and not _PRONOUN_I.match(written.lower()):
        return spoken[0].upper() + spoken[1:]
    return _cased(spoken)
