"""The lines of a Kaldi text archive, scanned into tables."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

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

FINAL = -1  # the target of a row that holds a final weight
_ZERO, _NINE, _COMMA, _UNDERSCORE = b"09,_"


class Rows(NamedTuple):
    """A row for each arc and each final state, in the order of the file."""

    ends: Ints  # (source and target, row)
    costs: Floats  # (graph and acoustic, row)
    words: Offsets  # (row, start and end)
    frames: Ints  # (row,) the count of transition ids
    ids: Bytes  # each row's transition ids, and a space


@numba.njit(cache=True, nogil=True)
def key_lines(data: Bytes, after_blank: bool) -> tuple[list[int], bool]:
    """Where lattices start among these whole lines, and whether the last line is blank.

    A key stands alone on its line. So does a final state, but that is a number and follows an arc.
    """
    starts, at = [], 0
    while at < len(data):
        first = skip_blanks(data, at)
        last = field_end(data, first)
        end = line_end(data, last)
        if last == first:
            after_blank = True
        elif data[first] != COMMENT:
            alone = skip_blanks(data, last) == end
            if alone and (after_blank or not _is_digits(data, first, last)):
                starts.append(at)
            after_blank = False
        at = end + 1
    return starts, after_blank


@numba.njit(cache=True, nogil=True)
def _is_digits(data: Bytes, start: int, end: int) -> bool:
    while start < end and _ZERO <= data[start] <= _NINE:
        start += 1
    return start == end


@numba.njit(cache=True, nogil=True)
def _weight(data: Bytes, start: int, end: int) -> tuple[float, float, int]:
    """`graph,acoustic` or `graph,acoustic,ids`: the costs, NaN if malformed, and the ids' start."""
    graph, at = number(data, start)
    if at >= end or data[at] != _COMMA:
        return np.nan, np.nan, end
    acoustic, at = number(data, at + 1)
    if at > end or (at < end and data[at] != _COMMA):
        return np.nan, np.nan, end
    return graph, acoustic, min(at + 1, end)


@numba.njit(cache=True, nogil=True)
def _copy_ids(data: Bytes, start: int, end: int, ids: Bytes, size: int) -> int:
    """Append `1_2_3` to the first `size` bytes of `ids`. Gives their count, or -1 if malformed."""
    if start == end:
        return 0
    count, wrong = 1, (data[start] == _UNDERSCORE) | (data[end - 1] == _UNDERSCORE)
    for offset in range(end - start):
        byte = ids[np.uint64(size + offset)] = data[np.uint64(start + offset)]
        count += byte == _UNDERSCORE
        wrong |= (byte != _UNDERSCORE) & ((byte < _ZERO) | (byte > _NINE))
    return -1 if wrong else count


@numba.njit(cache=True, nogil=True)
def _scan(data: Bytes, at: int, rows: Rows) -> tuple[int, int, bool, int]:
    """Gives the rows and bytes of ids filled, whether arcs are plain, and a bad line or -1."""
    ends, costs, words, frames, ids = rows
    starts, stops = np.empty(6, np.int64), np.empty(6, np.int64)
    row = size = 0
    plain = compact = False
    while at < len(data):
        at = line = skip_blanks(data, at)
        fields = 0
        while at < len(data) and data[np.uint64(at)] != NEWLINE and fields < len(starts):
            stop = field_end(data, at)
            starts[fields], stops[fields], fields = at, stop, fields + 1
            at = skip_blanks(data, stop)
        at = line_end(data, at) + 1
        if fields == 0 or data[line] == COMMENT:
            continue
        graph, acoustic, first_id = _weight(data, starts[fields - 1], stops[fields - 1])
        last_id = stops[fields - 1]
        if fields == 3 or (fields != 2 and np.isnan(graph + acoustic)):
            graph, acoustic, first_id = 0.0, 0.0, last_id  # the weight is omitted
        else:
            fields -= 1
        ends[1, row], words[row, 0], words[row, 1] = FINAL, 0, 0
        for column in range(min(fields, 2)):
            state, stop = number(data, starts[column])
            if stop != stops[column] or not is_index(state):
                return row, size, plain, line
            ends[column, row] = state
        if fields > 2:
            words[row, 0], words[row, 1] = starts[fields - 1], stops[fields - 1]
        if fields == 4 and first_id == last_id and data[starts[2]] != _ZERO:
            first_id, last_id = starts[2], stops[2]
        frames[row] = _copy_ids(data, first_id, last_id, ids, size)
        plain, compact = plain or fields == 4, compact or fields == 3
        malformed = fields == 0 or fields > 4 or frames[row] < 0 or np.isnan(graph + acoustic)
        if malformed or (plain and compact):
            return row, size, plain, line
        costs[0, row], costs[1, row] = graph, acoustic
        size += last_id - first_id + 1
        ids[size - 1] = SPACE
        row += 1
    return row, size, plain, -1


def scan_rows(text: bytes, start: int) -> tuple[Rows, bool, int]:
    """The lines from `start` on; whether the lattice is plain; and where a bad line is, or -1."""
    data = np.frombuffer(text, np.uint8)
    lines = np.count_nonzero(data == NEWLINE) + 1
    rows = Rows(
        np.empty((2, lines), np.int32),
        np.empty((2, lines)),
        np.empty((lines, 2), np.int64),
        np.empty(lines, np.int32),
        np.empty(len(data) + 1, np.uint8),
    )
    count, size, plain, bad = _scan(data, start, rows)
    ends, costs, words, frames, ids = rows
    filled = Rows(ends[:, :count], costs[:, :count], words[:count], frames[:count], ids[:size])
    return filled, plain, bad


@numba.njit(cache=True, nogil=True)
def node_frames(source: Ints, target: Ints, frames: Ints) -> tuple[NDArray[np.int64], bool]:
    """Each node's distance from the start in a connected lattice, and whether all paths agree."""
    reached = np.full(target[-1] + 1, -1, np.int64)
    reached[0] = 0
    for arc in range(len(source)):
        frame = reached[source[arc]] + frames[arc]
        if reached[target[arc]] >= 0 and reached[target[arc]] != frame:
            return reached, False
        reached[target[arc]] = frame
    return reached, True
