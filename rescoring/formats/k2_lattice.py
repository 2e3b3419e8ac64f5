"""Saved k2 lattices: `torch.save(fsa.as_dict(), path)`. k2 itself is not needed."""

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rescoring.errors import InputError
from rescoring.files import read_bytes, recording_id, replacing
from rescoring.formats.k2_frames import FrameLattice, check_duration, word_lattice
from rescoring.formats.k2_spelling import Tables, read_lexicon
from rescoring.formats.kaldi import written_words
from rescoring.formats.kaldi_data import read_symbols, segment_of
from rescoring.formats.lattice_text import lattice_to_write, word_labels
from rescoring.lattice import Ints, Lattice, Rescored
from rescoring.transcript import Seconds

if TYPE_CHECKING:
    from rescoring.formats.lattices import LatticeOptions

FRAME_SHIFT: Seconds = 0.04  # icefall's usual: frames of 10 ms, subsampled by 4


class _Saved:
    """Stands in for an object of k2's, and only holds its state."""

    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


_K2_CLASSES = ("_k2.ragged.RaggedTensor", "k2.symbol_table.SymbolTable")


class _DataOnly(pickle.Unpickler):
    """`weights_only` for torch before 2.6, which cannot be told to allow k2's classes."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = dict.fromkeys(_K2_CLASSES, _Saved) | {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(name)
        return allowed[f"{module}.{name}"]


def _load(path: Path) -> dict[str, Any]:
    stream = io.BytesIO(read_bytes(path))
    try:
        zipfile.ZipFile(stream)  # else torch takes any bytes for a pickle
        stream.seek(0)
        if torch.__version__ >= "2.6":  # a TorchVersion, so it compares as a version
            with torch.serialization.safe_globals([(_Saved, name) for name in _K2_CLASSES]):
                saved = torch.load(stream, "cpu", weights_only=True)
        else:
            # `torch.load` of 1.13 ignores its `pickle_module`, and would run the file's code.
            archive = torch._C.PyTorchFileReader(stream)
            saved = torch.serialization._load(archive, "cpu", SimpleNamespace(Unpickler=_DataOnly))
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: holds objects that could run code, so it is not loaded;"
            " save the lattice with torch.save(fsa.as_dict(), path)"
        ) from None
    except Exception:  # damaged data fails in many ways
        raise InputError(f"{path}: is truncated, damaged or not from torch.save") from None
    if not isinstance(saved, dict) or not isinstance(saved.get("arcs"), torch.Tensor):
        raise InputError(f"{path}: holds no lattice; save one with torch.save(fsa.as_dict(), path)")
    return saved


def _array(value: Any, name: str, kind: str, length: int | None = None) -> NDArray[Any]:
    array = value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.array(None)
    if array.dtype.kind != kind or array.ndim != 1 or length not in (None, len(array)):
        raise InputError(f"its {name} do not match its arcs")
    return array


def _splits(splits: NDArray[Any], total: int) -> Ints:
    if len(splits) == 0 or splits[0] != 0 or splits[-1] != total or (np.diff(splits) < 0).any():
        raise InputError("its arrays do not fit together; the file is damaged")
    return splits.astype(np.int32)


def frame_lattices(
    arcs: Ints, first_arc: Ints, lm_scores: Any, aux_labels: Any, ids: Sequence[str], origin: str
) -> list[FrameLattice]:
    """Split a batch. `aux_labels` is None, a tensor, or a ragged tensor's row splits and values."""
    lm = None if lm_scores is None else _array(lm_scores, "lm_scores", "f", len(arcs))
    if aux_labels is None:
        first_word, word = np.zeros(len(arcs) + 1, np.int32), np.zeros(0, np.int32)
    elif isinstance(aux_labels, tuple):
        word = _array(aux_labels[1], "aux_labels", "i")
        first_word = _splits(_array(aux_labels[0], "aux_labels", "i", len(arcs) + 1), len(word))
    else:
        word = _array(aux_labels, "aux_labels", "i", len(arcs))
        first_word = np.arange(len(arcs) + 1, dtype=np.int32)
    return [
        FrameLattice(
            name,
            origin,
            arcs[start:end],
            None if lm is None else lm[start:end],
            first_word[start : end + 1],
            word,
        )
        for name, start, end in zip(ids, first_arc[:-1], first_arc[1:], strict=True)
    ]


def packed_arcs(automata: Sequence[Ints]) -> torch.Tensor:
    """What `k2.Fsa` takes for an FsaVec (`FsaVecToTensor` in k2's fsa.cu): the count, 0, each
    automaton's first state, each one's first arc, and the arcs."""
    states = np.cumsum([0, *(arcs[:, 1].max(initial=-1) + 1 for arcs in automata)])
    first_arc = np.cumsum([0, *map(len, automata)])
    parts: list[ArrayLike] = [
        [len(automata), 0],
        states,
        first_arc,
        *(arcs.ravel() for arcs in automata),
    ]
    return torch.from_numpy(np.concatenate(parts).astype(np.int32))


def _unpacked_arcs(packed: torch.Tensor) -> tuple[Ints, Ints]:
    """The arcs, and each automaton's first."""
    flat = _array(packed.reshape(-1), "arcs", "i").astype(np.int32, copy=False)
    if packed.ndim == 2 and packed.shape[1] == 4:
        return flat.reshape(-1, 4), np.array([0, len(packed)], np.int32)
    count = int(flat[0]) if len(flat) else 0
    header = 2 * count + 4
    if packed.ndim != 1 or count < 1 or header > len(flat) or (len(flat) - header) % 4:
        raise InputError("its arcs are not those of an Fsa, or of an FsaVec of one or more")
    arcs = flat[header:].reshape(-1, 4)
    return arcs, _splits(flat[count + 3 : header], len(arcs))


def _strings(value: Any, name: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(text, str) for text in value):
        raise InputError(f"its {name} must be a list of strings")
    return value


def _saved_frames(saved: Mapping[str, Any], path: Path) -> tuple[list[FrameLattice], Ints]:
    arcs, first_arc = _unpacked_arcs(saved["arcs"])
    count, stem = len(first_arc) - 1, recording_id(path)
    numbered = [stem] if count == 1 else [f"{stem}-{index}" for index in range(count)]
    ids = _strings(saved.get("utterance_ids", numbered), "utterance_ids")
    if len(ids) != count:
        raise InputError(f"it has {count} lattices but {len(ids)} utterance_ids")
    labels = saved.get("aux_labels")
    if isinstance(labels, _Saved):  # (row splits, "row_ids1", values)
        fits = isinstance(labels.state, tuple) and len(labels.state) == 3
        labels = labels.state[::2] if fits else (None, None)
    elif isinstance(labels, tuple):
        labels = (None, None)
    lattices = frame_lattices(arcs, first_arc, saved.get("lm_scores"), labels, ids, str(path))
    return lattices, first_arc


def read_k2(path: Path, options: "LatticeOptions") -> Iterator[Lattice | InputError]:
    """A decoder's lattices of frames, or the lattices of words that `write_k2` saved."""
    saved = _load(path)
    try:
        lattices, first_arc = _saved_frames(saved, path)
        shift = options.frame_shift or saved.get("frame_shift", FRAME_SHIFT)
        if not isinstance(shift, float) or not 0 < shift < 1:
            raise InputError("its frame_shift must be in seconds, such as 0.04")
        of_words = "end_seconds" in saved
        if of_words:
            ends = _array(saved["end_seconds"], "end_seconds", "f", first_arc[-1])
            words = dict(enumerate(_strings(saved.get("words", []), "words")))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    table = None if options.words is None else read_symbols(options.words)
    if not of_words:
        if options.tokens is None:
            raise InputError(
                f"{path}: a k2 lattice needs its token table; give --tokens tokens.txt"
            )
        lexicon = None if options.lexicon is None else read_lexicon(options.lexicon)
        tables = Tables(read_symbols(options.tokens), table, lexicon)
    for frames, start in zip(lattices, first_arc, strict=False):
        try:
            if of_words:
                yield _of_words(frames, words or table or {0: ""}, ends[start:])
                continue
            lattice = word_lattice(frames, tables, shift).lattice
            if options.segments:
                segment = segment_of(lattice.id, options.segments, None, None)
                if segment.end is not None:
                    check_duration(lattice, segment.end - segment.start, shift, "the segments file")
            yield replace(lattice, payload=None)
        except InputError as error:
            yield error


def _of_words(frames: FrameLattice, table: Mapping[int, str], ends: NDArray[Any]) -> Lattice:
    lattice = frames.of_tokens()
    ids, label = np.unique(np.maximum(lattice.label, 0), return_inverse=True)
    if missing := [word for word in ids.tolist() if word and word not in table]:
        raise InputError(
            f"{frames.where} has word id {missing[0]}; give the table that it was written with"
            " in --words"
        )
    words, labels = word_labels(table[word] if word else "" for word in ids.tolist())
    times = np.zeros(lattice.num_nodes)
    times[lattice.target] = ends[np.asarray(lattice.payload, np.int32)]
    return replace(
        lattice,
        words=words,
        label=labels[label],
        times=times if np.isfinite(times).all() else None,
        assumptions="natural logs; LM score from lm_scores",
        payload=None,
    )


def write_k2(
    results: Iterable[Rescored], path: Path, symbols: Mapping[int, str] | None = None
) -> None:
    """One FsaVec of word lattices. Without `symbols`, its attribute `words` spells the labels."""
    automata, lm_scores, end_seconds, ids = [], [], [], []
    known = {"": 0}
    for result in results:
        lattice, lm = lattice_to_write(result)
        if symbols is None:
            labels = [known.setdefault(word, len(known)) for word in lattice.words]
        else:
            labels = [int(word) for word in written_words(lattice, symbols)]
        order, end = np.argsort(lattice.source, kind="stable"), lattice.num_nodes - 1
        scores = (lattice.acoustic_scale * lattice.acoustic + lm).astype(np.float32)
        columns = lattice.source, lattice.target, np.take(labels, lattice.label), scores.view("i4")
        automata.append(np.vstack([np.stack(columns, axis=1)[order], [end, end + 1, -1, 0]]))
        lm_scores.append(np.append(lm[order], 0.0))
        times = np.full(end + 1, np.nan) if lattice.times is None else lattice.times
        end_seconds.append(times[np.append(lattice.target[order], end)])
        ids.append(lattice.id)
    if not automata:
        raise InputError(f"{path}: there is no lattice to write")
    saved = {
        "arcs": packed_arcs(automata),
        "aux_labels": torch.from_numpy(np.concatenate([arcs[:, 2] for arcs in automata])).int(),
        "lm_scores": torch.from_numpy(np.concatenate(lm_scores)).float(),
        "end_seconds": torch.from_numpy(np.concatenate(end_seconds)),
        "utterance_ids": ids,
    }
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save(saved if symbols is not None else saved | {"words": list(known)}, file)
