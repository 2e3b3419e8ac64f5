"""Rescoring and punctuation inside a k2 or icefall decoding loop."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import k2
import numpy as np
import torch

from rescoring.errors import InputError
from rescoring.formats.k2_batch import Samples, Utterance, utterances, waveforms
from rescoring.formats.k2_frames import (
    BEAM,
    FrameLattice,
    WordLattice,
    check_duration,
    word_lattice,
)
from rescoring.formats.k2_lattice import frame_lattices, packed_arcs
from rescoring.formats.k2_spelling import Lexicon, Tables, read_lexicon
from rescoring.formats.kaldi_data import read_symbols
from rescoring.lattice import Ints, Lattice, Rescored
from rescoring.model import Model, load_model
from rescoring.pipeline import Pipeline, RescoreOptions
from rescoring.rescorer import Rescorer
from rescoring.spelling import is_spoken
from rescoring.transcript import Seconds, Sentence, Transcript, Word

if TYPE_CHECKING:
    from lhotse.cut import Cut

Symbols: TypeAlias = "k2.SymbolTable | Mapping[int, str] | Path | str"

_MIN_BEAM = 1.0
_DEFAULTS = RescoreOptions()
_log = logging.getLogger(__name__)


class Calls:
    """Collects what `rescore_with_prosody` finds, in any order, to annotate whole recordings."""

    def __init__(self) -> None:
        self.failed: list[str] = []  # the utterances that are left out
        self._results: dict[str, list[Rescored]] = {}
        self._pipeline: Pipeline | None = None
        self._plain = False

    def _add(
        self, key: str, results: Iterable[Rescored | InputError], pipeline: Pipeline, plain: bool
    ) -> None:
        self._pipeline, self._plain = pipeline, plain
        self._results.setdefault(key, []).extend(
            replace(result, first_pass=result.first_pass.with_arcs([0]))  # only the words matter
            for result in results
            if isinstance(result, Rescored)
        )

    def transcripts(self, key: str | None = None) -> list[Transcript]:
        """One for each recording, under this `lm_scale_<x>`; by default under the first."""
        if self._pipeline is None:
            return []
        if key is not None and key not in self._results:
            raise InputError(f"there is no key {key!r}; choose from {', '.join(self._results)}")
        results = self._results[key or next(iter(self._results))]
        transcripts = []
        for transcript in self._pipeline.transcribe(results, plain=self._plain):
            if isinstance(transcript, InputError):
                _log.error("%s", transcript)
            else:
                transcripts.append(transcript)
        return transcripts


@dataclass
class _Item:
    """One lattice of the batch, on its way."""

    frames: FrameLattice
    utterance: Utterance
    tables: Tables
    frame_shift: Seconds
    beam: float = BEAM
    words: WordLattice | None = None
    error: InputError | None = None

    def convert(self) -> None:
        try:
            self.words = word_lattice(self.frames, self.tables, self.frame_shift, self.beam)
            if (seconds := self.utterance.duration) is not None:
                cause = "audio in another order than the lattices: give supervision_segments"
                check_duration(self.words.lattice, seconds, self.frame_shift, cause)
        except InputError as error:
            self.fail(error)

    def fail(self, error: InputError) -> None:
        _log.error("%s; it is not rescored", error)
        self.error = error

    @property
    def lattice(self) -> Lattice | InputError:
        if self.error is not None:
            return self.error
        assert self.words is not None
        return replace(self.words.lattice, segment=self.utterance.segment)

    def path(self, result: Rescored | InputError) -> Ints:
        """Arcs of the input: the best path, else the first pass's, else none."""
        if isinstance(result, Rescored) and self.words is not None:
            payload = np.asarray(result.first_pass.payload)
            return self.words.frame_arcs(payload[result.hypotheses[0].arcs])
        with suppress(InputError):
            return self.frames.best_path()
        return np.zeros(0, np.int32)

    def first_pass(self) -> Transcript:
        """Bare words, without times: those may be what was wrong."""
        spoken = [] if self.words is None else filter(is_spoken, self.words.best_words())
        words = tuple(map(Word, spoken))
        segment = self.utterance.segment
        recording = self.utterance.id if segment is None else segment.recording
        return Transcript(recording, (Sentence(words),) if words else ())


def _table(symbols: Symbols) -> Mapping[int, str]:
    if isinstance(symbols, k2.SymbolTable):
        return symbols._id2sym  # its public views copy and sort the whole table
    return read_symbols(Path(symbols)) if isinstance(symbols, str | Path) else symbols


def _items(
    lattice: k2.Fsa,
    word_table: "Symbols | None",
    token_table: Symbols,
    lexicon: Lexicon | Path | str | None,
    frame_shift: Seconds,
    cuts: "Iterable[Cut] | None",
    audio: Samples | None,
    audio_lengths: torch.Tensor | Sequence[int] | None,
    sampling_rate: int,
    supervision_segments: torch.Tensor | None,
) -> list[_Item]:
    if len(lattice.shape) != 3:
        raise InputError("the lattice must be an FsaVec; wrap one Fsa in k2.create_fsa_vec([fsa])")
    if not 0 < frame_shift < 1:
        raise InputError(f"the frame shift is in seconds: 0.04, not {frame_shift}")
    tables = Tables(
        _table(token_table),
        None if word_table is None else _table(word_table),
        read_lexicon(Path(lexicon)) if isinstance(lexicon, str | Path) else lexicon,
    )
    ids = getattr(lattice, "utterance_ids", ())
    if len(ids) != lattice.shape[0]:
        ids = [str(index) for index in range(lattice.shape[0])]
    waves = None if audio is None else waveforms(audio, audio_lengths, sampling_rate)
    placed = utterances(ids, cuts, waves, supervision_segments, frame_shift)
    labels = getattr(lattice, "aux_labels", None)
    if isinstance(labels, k2.RaggedTensor):
        labels = labels.shape.row_splits(1), labels.values
    frames = frame_lattices(
        lattice.arcs.values().cpu().numpy(),
        lattice.arcs.row_splits(2).cpu().numpy()[lattice.arcs.row_splits(1).cpu().numpy()],
        getattr(lattice, "lm_scores", None),
        labels,
        [utterance.id for utterance in placed],
        "batch",
    )
    items = [_Item(*pair, tables, frame_shift) for pair in zip(frames, placed, strict=True)]
    for item in items:
        item.convert()
    return items


def _rescored(
    pipeline: Pipeline, items: Sequence[_Item], options: RescoreOptions
) -> list[Rescored | InputError]:
    """When memory runs out, a batch is halved, and a single lattice's beam."""
    try:
        results = list(pipeline.rescore([item.lattice for item in items], options))
    except (RuntimeError, MemoryError) as error:
        # torch says the first on CUDA and the second on the CPU; k2 allocates through torch.
        exhausted = "out of memory" in str(error) or "can't allocate memory" in str(error)
        if not (exhausted or isinstance(error, MemoryError)):
            raise
    else:
        for item, result in zip(items, results, strict=True):
            if isinstance(result, InputError) and item.error is None:
                item.fail(result)
        return results
    torch.cuda.empty_cache()  # only here, past the handler, are the traceback's tensors free
    if len(items) > 1:
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return [result for half in halves for result in _rescored(pipeline, half, options)]
    (item,) = items
    if item.error is None and item.beam / 2 < _MIN_BEAM:
        item.fail(InputError(f"{item.frames.where} does not fit in memory, even when pruned"))
    if item.error is not None:
        return [item.error]
    item.beam /= 2
    _log.warning("%s does not fit in memory; pruning to a beam of %g", item.frames.where, item.beam)
    item.convert()
    return _rescored(pipeline, items, options)


def _best_paths(
    lattice: k2.Fsa, items: Sequence[_Item], results: Sequence[Rescored | InputError]
) -> k2.Fsa:
    """As `k2.shortest_path` ends: linear automata, with the attributes of the arcs they copy."""
    chains, arc_map, first_arc = [], [np.zeros(0, np.int32)], 0
    for item, result in zip(items, results, strict=True):
        path = item.path(result)
        chain = item.frames.arcs[path]
        chain[:, 0], chain[:, 1] = np.arange(len(path)), np.arange(len(path)) + 1
        chains.append(chain)
        arc_map.append(first_arc + path)
        first_arc += len(item.frames.arcs)
    arcs = k2.Fsa(packed_arcs(chains)).arcs.to(lattice.device)
    indices = torch.from_numpy(np.concatenate(arc_map)).to(lattice.device, torch.int32)
    return k2.utils.fsa_from_unary_function_tensor(lattice, arcs, indices)


@lru_cache(maxsize=1)
def _shipped_model(device: str) -> Model:
    return load_model(device=device)


def _pipeline(model: Model | None, lattice: k2.Fsa) -> Pipeline:
    return Pipeline(model or _shipped_model(str(lattice.device)), engine="k2")


def rescore_with_prosody(
    lattice: k2.Fsa,
    word_table: "Symbols | None",
    token_table: Symbols,
    *,
    frame_shift: Seconds,
    cuts: "Iterable[Cut] | None" = None,
    audio: Samples | None = None,
    audio_lengths: torch.Tensor | Sequence[int] | None = None,
    sampling_rate: int = 16_000,
    supervision_segments: torch.Tensor | None = None,
    lexicon: Lexicon | Path | str | None = None,
    lm_scale_list: Sequence[float] | None = None,
    model: Model | None = None,
    options: RescoreOptions = _DEFAULTS,
    calls: Calls | None = None,
) -> dict[str, k2.Fsa]:
    """The best paths under each LM scale, `{"lm_scale_<x>": FsaVec}`, made of `lattice`'s arcs.

    A lattice that cannot be rescored is logged, and gives its first-pass path or an empty Fsa.
    docs/icefall.md describes the arguments.
    """
    scales = [] if lm_scale_list is None else list(lm_scale_list)
    if not all(0 < scale < np.inf for scale in scales):
        raise InputError(f"LM scales must be above 0, not {scales}")
    items = _items(
        lattice, word_table, token_table, lexicon, frame_shift,
        cuts, audio, audio_lengths, sampling_rate, supervision_segments,
    )  # fmt: skip
    pipeline = _pipeline(model, lattice)
    settings = {f"lm_scale_{x}": replace(options, acoustic_scale=1 / x) for x in scales}
    paths = {}
    for key, setting in (settings or {_default_key(pipeline, options): options}).items():
        results = _rescored(pipeline, items, setting)
        paths[key] = _best_paths(lattice, items, results)
        if calls is not None:
            calls._add(key, results, pipeline, options.plain)
    if calls is not None:
        calls.failed += [item.utterance.id for item in items if item.error is not None]
    return paths


def _default_key(pipeline: Pipeline, options: RescoreOptions) -> str:
    """From the weights and not from a result, so that a batch in which all fail has it too."""
    scale = options.acoustic_scale
    if scale is None:
        rescorer = Rescorer(pipeline.model, options, pipeline.engine, pipeline.pruning)
        scale = 1 + rescorer.weights("k2").acoustic
    return f"lm_scale_{round(1 / scale, 3) if scale else np.inf}"


def transcribe(
    lattice: k2.Fsa,
    word_table: "Symbols | None",
    token_table: Symbols,
    *,
    frame_shift: Seconds,
    cuts: "Iterable[Cut] | None" = None,
    audio: Samples | None = None,
    audio_lengths: torch.Tensor | Sequence[int] | None = None,
    sampling_rate: int = 16_000,
    supervision_segments: torch.Tensor | None = None,
    lexicon: Lexicon | Path | str | None = None,
    model: Model | None = None,
    options: RescoreOptions = _DEFAULTS,
) -> list[Transcript]:
    """A rescored, punctuated transcript for each lattice, in order.

    A lattice that cannot be rescored is logged, and gives its first-pass words, if it has any.
    """
    items = _items(
        lattice, word_table, token_table, lexicon, frame_shift,
        cuts, audio, audio_lengths, sampling_rate, supervision_segments,
    )  # fmt: skip
    pipeline, transcripts = _pipeline(model, lattice), []
    for item, result in zip(items, _rescored(pipeline, items, options), strict=True):
        (transcript,) = pipeline.transcribe([result], plain=options.plain)
        if isinstance(transcript, InputError):
            if item.error is None:
                item.fail(transcript)
            transcript = item.first_pass()
        transcripts.append(transcript)
    return transcripts
