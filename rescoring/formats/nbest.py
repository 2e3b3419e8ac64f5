"""N-best lists, as a table or as JSON Lines. Each becomes a lattice of parallel paths."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from rescoring.errors import InputError
from rescoring.formats.lattice_text import decoded, one_field, quoted, word_labels
from rescoring.lattice import Lattice, Rescored, connected
from rescoring.transcript import Word

_RANKED = re.compile(rb"(.+)-([1-9]\d*)")
_COLUMN_TITLES = re.compile(rb"\S+\s+(?:ac|am)[a-z_]*\s+(?:lm|lang|graph)", re.IGNORECASE)
_JSON_FORM = 'a line is {"recording": id, "hypotheses": [{"text": words, "score": log}, ...]}'


class _Path(NamedTuple):
    words: list[Word]
    acoustic: float
    lm: float


def _lines(chunks: Iterable[bytes], path: Path) -> Iterator[tuple[str, bytes]]:
    lines = (line.strip() for chunk in chunks for line in chunk.splitlines())
    for number, line in enumerate(lines, 1):
        if line and not line.startswith(b"#"):
            yield f"{path}:{number}", line


def read_nbest_table(chunks: Iterable[bytes], path: Path) -> Iterator[Lattice | InputError]:
    """Lines of `id acoustic lm words...`; those of one list need not be neighbours."""
    lines = list(_lines(chunks, path))
    if lines and _COLUMN_TITLES.match(lines[0][1]):
        del lines[0]
    if not lines:
        raise InputError(f"{path}: the N-best list has no hypotheses")
    keys = [line.split(maxsplit=1)[0] for _, line in lines]
    ranked = [match for key in keys if (match := _RANKED.fullmatch(key))]
    # An id may end in a number of its own, but then it recurs, once for each hypothesis.
    if len(ranked) == len(keys) == len(set(keys)) and any(match[2] == b"1" for match in ranked):
        keys = [match[1] for match in ranked]
    lists: dict[bytes, list[tuple[str, bytes]]] = {}
    for key, line in zip(keys, lines, strict=True):
        lists.setdefault(key, []).append(line)
    for key, rows in lists.items():
        origin = rows[0][0]
        try:
            yield _lattice(decoded(key, origin), origin, [_table_path(*row) for row in rows])
        except InputError as error:
            yield error


def _table_path(where: str, line: bytes) -> _Path:
    fields = decoded(line, where).split()
    try:
        return _Path([Word(word) for word in fields[3:]], float(fields[1]), float(fields[2]))
    except (ValueError, IndexError):
        raise InputError(
            f"{where}: {quoted(line)} lacks its two scores; an N-best line is: id acoustic lm words"
        ) from None


def read_nbest_json(chunks: Iterable[bytes], path: Path) -> Iterator[Lattice | InputError]:
    for where, line in _lines(chunks, path):
        try:
            yield _json_lattice(decoded(line, where), where)
        except InputError as error:
            yield error


def _json_lattice(line: str, where: str) -> Lattice:
    try:
        entry = json.loads(line)
        key, paths = entry["recording"], [_json_path(item) for item in entry["hypotheses"]]
        if not isinstance(key, str | int):
            raise TypeError("the recording is not a string")
        "".join([str(key), *(word.word for path in paths for word in path.words)]).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"{where}: broken or truncated JSON: {error.msg}; {_JSON_FORM}") from None
    except KeyError as error:
        raise InputError(f"{where}: the field {error} is missing; {_JSON_FORM}") from None
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{where}: not an N-best list ({error}); {_JSON_FORM}") from None
    if not paths:
        raise InputError(f"{where}: the N-best list of {key} is empty")
    return _lattice(str(key), where, paths)


def _json_path(item: dict[str, Any]) -> _Path:
    listed = item.get("words")
    if listed is None:
        listed = item["text"]
    words = [_json_word(word) for word in (listed.split() if isinstance(listed, str) else listed)]
    acoustic, lm, score = (item.get(name) for name in ("acoustic", "lm", "score"))
    if acoustic is None:  # an end-to-end score counts as acoustic, so that no new LM replaces it
        acoustic = float(item["score"]) - float(lm or 0)
    if lm is None:
        lm = 0 if score is None else float(score) - float(acoustic)
    return _Path(words, float(acoustic), float(lm))


def _json_word(word: Any) -> Word:
    if isinstance(word, str):
        return Word(word.strip())
    spelling, start, end = word["word"].strip(), word.get("start"), word.get("end")
    if start is None or end is None:
        return Word(spelling)
    if not 0 <= float(start) <= float(end) < math.inf:
        raise ValueError(f"{spelling!r} runs from {start} to {end}")
    return Word(spelling, float(start), float(end))


def _lattice(key: str, origin: str, paths: list[_Path]) -> Lattice:
    """Node 0 is the start and node 1 the end. A path's scores lie on its first, wordless arc."""
    timed = all(word.start is not None for path in paths for word in path.words)
    times = [0.0, 0.0]
    arcs: list[tuple[int, int, str, float, float]] = []
    for path in paths:
        steps: list[tuple[str, float]] = []  # each arc's word, and the time at its end
        for word in path.words:
            start, end = (word.start or 0.0, word.end or 0.0) if timed else (0.0, 0.0)
            if not steps or start > steps[-1][1]:
                steps.append(("", start))
            elif start < steps[-2][1]:
                raise InputError(f"{origin}: {word.word!r} starts before the word ahead of it")
            else:  # of two words that overlap, the first gives way
                steps[-1] = steps[-1][0], start
            steps.append((word.word, end))
        node, scores = 0, (path.acoustic, path.lm)
        for spelling, time in steps:
            arcs.append((node, len(times), spelling, *scores))
            node, scores = len(times), (0.0, 0.0)
            times.append(time)
        arcs.append((node, 1, "", *scores))
    times[1] = max(times)
    source, target, spellings, acoustic, lm = zip(*arcs, strict=True)
    words, label = word_labels(spellings)
    lattice = Lattice(
        key,
        origin,
        "nbest",
        words,
        np.array(source, np.int32),
        np.array(target, np.int32),
        label,
        np.array(acoustic),
        np.array(lm),
        np.array(times) if times[1] > 0 else None,
        assumptions="natural logs, higher is better" + ("" if times[1] > 0 else "; no times"),
    )
    return connected(lattice, 0, 1)


def write_nbest(results: Iterable[Rescored], stream: TextIO) -> None:
    """The table, with the acoustic score scaled, so that the two scores add up to the total."""
    for result in results:
        key = one_field(result.first_pass.id)
        for rank, hypothesis in enumerate(result.hypotheses, 1):
            acoustic = result.acoustic_scale * hypothesis.acoustic
            text = " ".join(one_field(word.word) for word in hypothesis.words)
            rest = hypothesis.score - acoustic
            stream.write(f"{key}-{rank}\t{acoustic:.10g}\t{rest:.10g}\t{text}\n")
