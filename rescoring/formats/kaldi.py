"""Kaldi's text archives of lattices, compact and plain."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rescoring.errors import InputError
from rescoring.formats.kaldi_data import read_symbols
from rescoring.formats.kaldi_scan import FINAL, Rows, key_lines, node_frames, scan_rows
from rescoring.formats.lattice_text import (
    decoded,
    distinct_fields,
    lattice_to_write,
    one_field,
    quoted,
    word_labels,
)
from rescoring.lattice import Lattice, Rescored, connected
from rescoring.spelling import is_spoken, without_variant
from rescoring.transcript import Seconds

FRAME_SHIFT: Seconds = 0.01
ACOUSTIC_SCALE = 0.1  # the default of Kaldi's decoders


def read_kaldi(
    chunks: Iterable[bytes], path: Path, words: Path | None, frame_shift: Seconds | None
) -> Iterator[Lattice | InputError]:
    """The lattices of an archive that comes in chunks of whole lines."""
    symbols = None if words is None else read_symbols(words)

    def spelled(fields: list[str], where: str) -> list[str]:
        if not all(field.isdecimal() and len(field) <= 10 for field in fields if field):
            return fields
        ids = [int(field or 0) for field in fields]
        if symbols is None and any(ids):
            raise InputError(f"{where} has ids for words; give its symbol table, --words words.txt")
        table = symbols or {}
        if missing := [word for word in ids if word and word not in table]:
            raise InputError(
                f"{where} has word id {missing[0]}, which {words} lacks;"
                " that is probably the wrong symbol table"
            )
        return [table[word] if word else "" for word in ids]

    for line, text in _entries(chunks):
        try:
            if lattice := _lattice(text, path, line, spelled, frame_shift or FRAME_SHIFT):
                yield lattice
        except InputError as error:
            yield error


def _entries(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """What precedes the first key, then each lattice from its key on; and their line numbers."""
    pieces: list[bytes] = []
    line, after_blank = 1, True
    for chunk in chunks:
        starts, after_blank = key_lines(np.frombuffer(chunk, np.uint8), after_blank)
        done = 0
        for start in starts:
            text, pieces, done = b"".join([*pieces, chunk[done:start]]), [], start
            yield line, text
            line += text.count(b"\n")
        pieces.append(chunk[done:])
    text, pieces = b"".join(pieces), []
    yield line, text


def _lattice(
    text: bytes,
    path: Path,
    line: int,
    spelled: Callable[[list[str], str], list[str]],
    frame_shift: Seconds,
) -> Lattice | None:
    origin = f"{path}:{line}"
    body = text.find(b"\n") + 1 or len(text)
    if len(text[:body].split()) != 1 or text.startswith(b"#"):
        if any(row.strip() and not row.lstrip().startswith(b"#") for row in text.splitlines()):
            raise InputError(f"{origin}: a Kaldi lattice starts with its id, alone on a line")
        return None
    key = decoded(text[:body].strip(), origin)
    rows, plain, bad = scan_rows(text, body)
    if bad >= 0:
        line += text.count(b"\n", 0, bad)
        shown = quoted(text[bad : bad + 60].partition(b"\n")[0])
        raise InputError(
            f"{path}:{line}: {shown} in lattice {key} is malformed or truncated; an arc is:"
            " from to word graph,acoustic,ids (or all are: from to id word graph,acoustic)"
        )
    where = f"{origin}: lattice {key}"
    source, target, end = _states(text, rows, where)
    fields, numbers = distinct_fields(text, rows.words)
    words, labels = word_labels(spelled([decoded(field, origin) for field in fields], where))
    lm, acoustic = np.subtract(0.0, rows.costs, out=rows.costs)
    lattice = Lattice(
        key,
        origin,
        "kaldi",
        words,
        source,
        target,
        labels[numbers],
        acoustic,
        lm,
        times=None,
        acoustic_scale=ACOUSTIC_SCALE,
        starts_only=plain,
        payload=np.arange(len(source), dtype=np.int32),
    )
    lattice = connected(lattice, source[0], end)
    kept = np.asarray(lattice.payload, np.int32)
    frames, agree = node_frames(lattice.source, lattice.target, rows.frames[kept])
    ids = rows.ids.tobytes()
    del rows, lm, acoustic  # the ids, as objects, are about to take as much again
    timed = agree and frames[-1] > 0
    why_not = "no transition ids" if agree else "paths differ in length"
    timing = f"frame shift {frame_shift:g} s" if timed else f"no times: {why_not}"
    return replace(
        lattice,
        times=np.round(frames * frame_shift, 9) if timed else None,
        assumptions=f"natural logs; LM score from the graph cost; {timing}",
        payload=np.fromiter(ids.split(b" "), object, len(source))[kept],
    )


def _states(
    text: bytes, rows: Rows, where: str
) -> tuple[NDArray[np.int32], NDArray[np.int32], int]:
    """Sources, targets and the one end, to which an arc leads from each final state."""
    if len(rows.frames) == 0:
        raise InputError(f"{where} is empty: decoding failed, or the archive is truncated")
    ends, final = rows.ends, rows.ends[1] == FINAL
    if ends.max() > 4 * ends.size + 10_000:  # memory must not grow with a state's number
        ends = np.unique(ends, return_inverse=True)[1].reshape(ends.shape).astype(np.int32)
    end = int(ends.max()) + 1
    source, target = ends[0], np.where(final, np.int32(end), ends[1])
    tail = text[-100:]
    if tail[len(tail.rstrip()) :].count(b"\n") < 2:
        # Kaldi ends a lattice with a blank line. Editors drop it, so look for loose ends as well.
        continues = np.zeros(end + 1, bool)
        continues[source] = continues[end] = True
        if final.all() or not continues[target].all() or not (final[-1] or text.endswith(b"\n")):
            raise InputError(f"{where} breaks off, with no path to the end; it is truncated")
    if not final.any():
        raise InputError(f"{where} has no final state, so no path to the end; is it truncated?")
    return source, target, end


def join_payload(payload: NDArray[np.generic], arcs: ArrayLike) -> bytes:
    """The transition ids of a run of arcs, some of which may have none."""
    return b"_".join(filter(None, payload[np.asarray(arcs, np.intp)].tolist()))


def write_kaldi(
    results: Iterable[Rescored],
    stream: TextIO,
    symbols: Mapping[int, str] | None = None,
    frame_shift: Seconds | None = None,
) -> None:
    """A compact text archive. Kaldi's tools read it only with `symbols`, which gives word ids."""
    for result in results:
        lattice, lm = lattice_to_write(result)
        words = written_words(lattice, symbols)
        ids = _transition_ids(lattice, frame_shift or FRAME_SHIFT)
        order = np.argsort(lattice.source, kind="stable")  # the first line names the start
        columns = lattice.source, lattice.target, lattice.label, 0.0 - lm, 0.0 - lattice.acoustic
        stream.write(f"{one_field(lattice.id)} \n")
        stream.writelines(
            f"{source}\t{target}\t{words[label]}\t{graph:.10g},{acoustic:.10g},{ids[arc]}\n"
            for arc, source, target, label, graph, acoustic in zip(
                order.tolist(), *(column[order].tolist() for column in columns), strict=True
            )
        )
        stream.write(f"{lattice.num_nodes - 1}\n\n")


def written_words(lattice: Lattice, symbols: Mapping[int, str] | None) -> list[str]:
    if symbols is None:
        return [one_field(word) or "<eps>" for word in lattice.words]
    wanted = set(lattice.words)
    ids = {word: number for number, word in symbols.items() if word in wanted}
    if len(ids) < len(wanted - {""}):
        ids = {without_variant(word): number for number, word in symbols.items()} | ids
    for label in np.unique(lattice.label):
        if (word := lattice.words[label]) not in ids and is_spoken(word):
            raise InputError(
                f"{lattice.origin}: lattice {lattice.id} has the word {word!r}, which the symbol"
                " table lacks; give the recognizer's own with --words"
            )
    return [str(ids.get(word, 0)) for word in lattice.words]


def _transition_ids(lattice: Lattice, frame_shift: Seconds) -> list[str]:
    if lattice.dialect == "kaldi" and lattice.payload is not None:
        return [ids.decode() for ids in lattice.payload.tolist()]
    if lattice.times is None:
        return [""] * len(lattice.label)
    frames = np.rint(lattice.times / frame_shift).astype(np.int64)
    frames[0] = 0  # a lattice of Kaldi's starts with the utterance
    placeholders = cache(lambda count: "_".join("1" * count))
    return [placeholders(n) for n in (frames[lattice.target] - frames[lattice.source]).tolist()]
