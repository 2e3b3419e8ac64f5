"""A model on disk: safetensors that are mapped as they are, or the compact form inside xz."""

import json
import lzma
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from rescoring.errors import InputError
from rescoring.files import read_bytes, replacing
from rescoring.fsa.grammar import Grammar
from rescoring.lattice import Ints
from rescoring.lm import compact
from rescoring.lm.trie import RESERVED, from_grammar, to_grammar

VERSION = 1
_KEY = "rescoring.lm"
_DTYPES = {"I32": np.int32, "F32": np.float32, "U8": np.uint8}
_ARRAYS = Grammar._fields[1:]
# The streams are bytes with no alignment, each best predicted from the one before.
_XZ = [{"id": lzma.FILTER_LZMA2, "preset": 6 | lzma.PRESET_EXTREME, "lc": 4, "lp": 0, "pb": 0}]


def _is_compact(path: Path) -> bool:
    return path.suffix.lower() == ".xz"


def _checksum(tensors: compact.Tensors, start: int) -> int:
    """A sum of words rather than a CRC, which would take most of the loading time."""
    parts = (array.view(f"u{array.itemsize}") for array in tensors.values())
    return start + sum(int(part.sum(dtype=np.uint32)) for part in parts)


def save(
    path: Path,
    words: Sequence[str],
    counts: Sequence[int],
    grammar: Grammar,
    occurrences: Ints | None,
) -> None:
    if _is_compact(path):
        tensors = compact.pack(*from_grammar(grammar, counts))
    else:
        tensors = {name: getattr(grammar, name) for name in _ARRAYS}
        if occurrences is not None:
            tensors["occurrences"] = occurrences
    spellings = json.dumps(list(words), ensure_ascii=False, separators=(",", ":"))
    tensors["words"] = np.frombuffer(spellings.encode(), np.uint8)
    about = {
        "version": VERSION,
        "counts": list(counts),
        "start": grammar.start,
        "checksum": _checksum(tensors, grammar.start),
    }
    data = safetensors.numpy.save(tensors, {_KEY: json.dumps(about)})
    with replacing(path) as partial:
        partial.write_bytes(lzma.compress(data, filters=_XZ) if _is_compact(path) else data)


def load(path: Path) -> tuple[tuple[str, ...], tuple[int, ...], Grammar, Ints | None]:
    """The arguments that `save` was given."""
    try:
        about, tensors = _views(_content(path))
        if about["version"] > VERSION:
            raise InputError(
                f"{path}: the language model has format {about['version']}, and this release "
                f"reads up to {VERSION}; upgrade rescoring"
            )
        if about["checksum"] != _checksum(tensors, about["start"]):
            raise ValueError("its checksum is wrong")
        words, counts = tuple(json.loads(tensors["words"].tobytes())), tuple(about["counts"])
        if _is_compact(path):
            grammar = to_grammar(*compact.unpack(tensors, counts))
        elif tensors.keys() - {*_ARRAYS, "words", "occurrences"}:
            raise ValueError("it has tables that we never write")
        else:
            grammar = Grammar(int(about["start"]), *(tensors[name] for name in _ARRAYS))
        if not _is_sound(words, counts, grammar):
            raise ValueError("its tables disagree")
        return words, counts, grammar, tensors.get("occurrences")
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, lzma.LZMAError):
        raise InputError(
            f"{path}: this is no saved language model, or it is damaged; copy or build it again"
        ) from None


def _content(path: Path) -> NDArray[np.uint8]:
    if _is_compact(path):
        return np.frombuffer(lzma.decompress(read_bytes(path)), np.uint8)
    # Copy-on-write, because numba would compile every kernel again for read-only arrays.
    return np.asarray(np.memmap(path, np.uint8, "c"))


def _views(data: NDArray[np.uint8]) -> tuple[dict, compact.Tensors]:
    """Our metadata and the tensors, in place: the safetensors library would copy them."""
    end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    if end > len(data):
        raise ValueError("it has no safetensors header")
    header = json.loads(data[8:end].tobytes())
    about = json.loads(header.pop("__metadata__")[_KEY])
    if about["version"] > VERSION:
        return about, {}
    return about, {
        name: data[end:][slice(*entry["data_offsets"])]
        .view(_DTYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in header.items()
    }


def _is_sound(words: tuple[str, ...], counts: tuple[int, ...], grammar: Grammar) -> bool:
    """Whether the kernels, which check no bounds, stay inside the arrays and come to an end."""
    arcs, states = sum(counts), len(grammar.backoff_state)
    integers = grammar.first_arc, grammar.label, grammar.next_state, grammar.backoff_state
    return bool(
        words[: len(RESERVED)] == RESERVED
        and all(array.dtype == np.int32 for array in integers)
        and grammar.score.dtype == grammar.backoff_score.dtype == np.float32
        and grammar.label.shape == grammar.score.shape == grammar.next_state.shape == (arcs,)
        and grammar.backoff_state.shape == grammar.backoff_score.shape == (states,)
        and grammar.first_arc.shape == (states + 1,)
        and 0 <= grammar.start < states
        and grammar.first_arc[0] == 0
        and grammar.first_arc[1] == counts[0] == len(words) - 1
        and grammar.first_arc[-1] == arcs
        and (grammar.first_arc[:-1] <= grammar.first_arc[1:]).all()
        and grammar.label.view(np.uint32).max() < len(words)
        and grammar.next_state.view(np.uint32).max() < states
        and (grammar.backoff_state < np.arange(states, dtype=np.int32)).all()
    )
