"""The node and link lines of an SLF lattice, scanned into tables."""

from typing import NamedTuple

import numba
import numpy as np

from rescoring.formats.lattice_text import (
    COMMENT,
    NEWLINE,
    SPACE,
    Bytes,
    Offsets,
    field_end,
    is_index,
    line_end,
    number,
    skip_blanks,
)
from rescoring.lattice import Floats, Ints

ACOUSTIC, LM, PRONUNCIATION, POSTERIOR = range(4)  # the rows of `Body.scores`
_TIME, _NODE, _LINK, _SOURCE, _TARGET, _WORD, _OTHER = range(4, 11)
_EQUALS, _BACKSLASH, _QUOTE, _APOSTROPHE = b"=\\\"'"

# As in HTK, a field is known by its first letter, so that `a=` and `acoustic=` are one.
_FIELDS = np.full(256, _OTHER, np.int64)
for _field, _letters in enumerate(
    [b"aA", b"lL", b"rR", b"pP", b"tT", b"Ii", b"Jj", b"Ss", b"Ee", b"Ww"]
):
    _FIELDS[list(_letters)] = _field
_UPPER_L, _LOWER_S = b"Ls"

FAULTS = (
    "",
    "is not a field of the form name=value",
    "does not hold a number",
    "is not a node or link that the header's N= and L= allow",
    "is defined twice",
    "is a link without S= or E=; the file may be truncated",
    "refers to a sub-lattice, which is not supported; expand it first",
)
_NOT_FIELD, _NOT_NUMBER, _OUT_OF_RANGE, _TWICE, _INCOMPLETE, _SUBLATTICE = range(1, 7)


class Body(NamedTuple):
    """Rows are in the order of `I=` and `J=`. A score or time that is not given is NaN."""

    times: Floats  # (node,)
    node_words: Offsets  # (node, start and end); -1 until the node is defined, empty if no word
    ends: Ints  # (source and target, link); -1 until the link is defined
    scores: Floats  # (kind, link)
    link_words: Offsets  # (link, start and end)


def empty_body(nodes: int, links: int) -> Body:
    return Body(
        np.full(nodes, np.nan),
        np.full((nodes, 2), -1, np.int64),
        np.full((2, links), -1, np.int32),
        np.empty((4, links)),
        np.zeros((links, 2), np.int64),
    )


@numba.njit(cache=True, nogil=True)
def _string_end(data: Bytes, start: int) -> int:
    """A quote that nothing closes is part of the word: few writers escape that of `'em`."""
    opening = data[start] if start < len(data) else SPACE
    if opening in (_QUOTE, _APOSTROPHE):
        at = start + 1
        while at < len(data) and data[at] != NEWLINE and data[at] != opening:
            at += 2 if data[at] == _BACKSLASH else 1
        if at < len(data) and data[at] == opening and field_end(data, at) == at + 1:
            return at + 1
    at = field_end(data, start)
    while at < len(data) and data[at] == SPACE and data[at - 1] == _BACKSLASH != data[at - 2]:
        at = field_end(data, at + 1)
    return at


@numba.njit(cache=True, nogil=True)
def scan_body(data: Bytes, at: int, body: Body) -> tuple[int, int, int]:
    """Fill `body` from the lines at `at`, up to the first that is neither node nor link.

    Gives the end of the last line that was read, a fault's index in `FAULTS`, and its place.
    """
    times, node_words, ends, scores, link_words = body
    values, done = np.empty(_WORD), at
    while at < len(data):
        at = line = skip_blanks(data, at)
        if at == len(data) or data[at] == NEWLINE or data[at] == COMMENT:
            at = line_end(data, at) + 1
            continue
        for field in range(_WORD):
            values[field] = np.nan
        word_start = word_end = fault = place = 0
        while at < len(data) and data[np.uint64(at)] != NEWLINE and data[np.uint64(at)] != COMMENT:
            name, field = at, _FIELDS[data[np.uint64(at)]]
            while at < len(data) and data[np.uint64(at)] > SPACE and data[np.uint64(at)] != _EQUALS:
                at += 1
            if at == len(data) or data[np.uint64(at)] != _EQUALS:
                fault, place = _NOT_FIELD, name
            elif field >= _WORD or (data[name] == _LOWER_S and not np.isnan(values[_NODE])):
                start, at = at + 1, _string_end(data, at + 1)  # a node's `s=` is a semantic tag
                if field == _WORD:
                    word_start, word_end = start, at
            elif data[name] == _UPPER_L and not np.isnan(values[_NODE]):
                fault, place, at = _SUBLATTICE, name, field_end(data, at)
            else:
                values[field], stop = number(data, at + 1)
                at = field_end(data, stop)
                if at > stop or np.isnan(values[field]):
                    fault, place = _NOT_NUMBER, name
                    values[field] = 0
            at = skip_blanks(data, at)
        node, link, source, target = values[_NODE], values[_LINK], values[_SOURCE], values[_TARGET]
        if np.isnan(node) and np.isnan(link):
            break
        if fault:
            return done, fault, place
        if np.isnan(link):
            if not is_index(node) or node >= len(times):
                return done, _OUT_OF_RANGE, line
            if node_words[int(node), 0] >= 0:
                return done, _TWICE, line
            times[int(node)] = values[_TIME]
            node_words[int(node), 0], node_words[int(node), 1] = word_start, word_end
        else:
            if np.isnan(source) or np.isnan(target):
                return done, _INCOMPLETE, line
            whole = is_index(link) and is_index(source) and is_index(target)
            if not whole or link >= len(link_words) or max(source, target) >= len(times):
                return done, _OUT_OF_RANGE, line
            row = int(link)
            if ends[0, row] >= 0:
                return done, _TWICE, line
            ends[0, row], ends[1, row] = source, target
            for kind in range(len(scores)):
                scores[kind, row] = values[kind]
            if word_end > word_start:
                link_words[row, 0], link_words[row, 1] = word_start, word_end
        done = at = min(line_end(data, at) + 1, len(data))
    return done, 0, 0
