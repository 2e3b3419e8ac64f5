"""k2's lattices, which have an arc for each frame, and their conversion to lattices of words."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rescoring.errors import InputError
from rescoring.formats.k2_search import WORD_BITS, Frames, cut_into_words
from rescoring.formats.k2_spelling import Tables
from rescoring.formats.kaldi_scan import node_frames
from rescoring.formats.lattice_text import word_labels
from rescoring.fsa.batch import Fsas
from rescoring.fsa.embedded import best_paths
from rescoring.fsa.search import arc_deficits
from rescoring.lattice import Floats, Ints, Lattice, connected
from rescoring.transcript import Seconds

BEAM = 12.0  # icefall decodes with an `output_beam` of 8
MAX_WIDTH, MAX_EXTENSIONS = 1000, 1_000_000  # the search's work for a frame, and for a lattice
_LABELLED_ALLOWANCE = 10  # with word labels, far fewer extensions make an arc
_MIN_WIDTH = 8
_TIE = 1e-6  # the least deficit of an arc off the best path

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FrameLattice:
    """One automaton of an `FsaVec`. It starts in state 0; arcs labelled -1 enter its last."""

    id: str
    origin: str
    arcs: Ints  # (arc, [source, target, token, the bits of the score])
    lm_scores: NDArray[np.floating] | None
    first_word: Ints  # (arc + 1,) into `word`
    word: Ints  # `aux_labels`; 0 and -1 are no word

    @property
    def where(self) -> str:
        return f"{self.origin}: lattice {self.id}"

    def of_tokens(self) -> Lattice:
        """The arcs that lie on a path, with token ids for labels and their indices in `payload`."""
        if len(self.arcs) == 0:
            raise InputError(f"{self.where} is empty: decoding failed; widen its beams")
        source, target, token, bits = np.array(self.arcs.T, order="C")
        if min(source.min(), target.min()) < 0 or max(source.max(), target.max()) > 2**28:
            raise InputError(f"{self.where} is damaged: its states are out of range")
        score = bits.view(np.float32).astype(np.float64)
        lm = np.zeros(len(score))
        if self.lm_scores is not None:
            np.copyto(lm, self.lm_scores, where=score != -np.inf)
        indices = np.arange(len(score), dtype=np.int32)
        lattice = Lattice(
            self.id, self.origin, "k2", (), source, target, token, score - lm, lm, None
        )
        if not (token == -1).any():
            raise InputError(f"{self.where} has no path to its end: decoding failed")
        return connected(replace(lattice, payload=indices), 0, target[token == -1].max())

    def best_path(self) -> Ints:
        """The first pass's arcs."""
        lattice = self.of_tokens()
        return np.asarray(lattice.payload, np.int32)[best_paths(_first_pass(lattice))[0]]

    def words_on(self, arcs: Ints) -> tuple[Ints, Ints]:
        """The labels of these arcs, less 0 and -1: where each arc's begin, and the labels."""
        counts = self.first_word[arcs + 1] - self.first_word[arcs]
        first = np.append(0, np.cumsum(counts))
        words = self.word[
            np.arange(first[-1]) + np.repeat(self.first_word[arcs] - first[:-1], counts)
        ]
        return np.append(0, np.cumsum(words > 0))[first].astype(np.int32), words[words > 0]


@dataclass(frozen=True, eq=False)
class WordLattice:
    """A lattice whose `payload` is each arc's last step."""

    lattice: Lattice
    steps: Ints  # (step, [arc of the frame lattice, the step before it or -1])

    def frame_arcs(self, payload: ArrayLike) -> Ints:
        """The frame lattice's arcs along a path, from the payload of the path's arcs."""
        arcs = []
        for step in np.asarray(payload)[::-1].tolist():
            while step >= 0:
                arc, step = self.steps[step].tolist()
                arcs.append(arc)
        return np.array(arcs[::-1], np.int32)

    def best_words(self) -> list[str]:
        labels = self.lattice.label[best_paths(_first_pass(self.lattice))[0]]
        return [self.lattice.words[label] for label in labels if label]


def _first_pass(lattice: Lattice) -> Fsas:
    return Fsas.single(lattice.source, lattice.target, lattice.label, lattice.acoustic + lattice.lm)


def _deficits(lattice: Lattice) -> Floats:
    """Of paths that tie for best, all but one get a deficit, so that pruning can part them."""
    fsas = _first_pass(lattice)
    deficits = np.maximum(arc_deficits(fsas), _TIE)
    deficits[best_paths(fsas)[0]] = 0.0
    return deficits


def _symbols(ids: Ints, table: Mapping[int, str], kind: str) -> list[str]:
    try:
        return [table[number] for number in ids.tolist()]
    except KeyError as error:
        raise InputError(
            f"has {kind} id {error}, which the {kind} table lacks; that is probably the wrong table"
        ) from None


def _misspelled(frames: FrameLattice, tables: Tables) -> InputError:
    path = frames.best_path()
    tokens = np.array([token for token, _ in groupby(frames.arcs[path, 2]) if token > 0])
    spelling = " ".join(_symbols(tokens[:12], tables.tokens, "token"))
    words = " ".join(_symbols(frames.words_on(path)[1][:4], tables.words or {}, "word"))
    cause = "or the lexicon is probably the wrong one"
    if tables.lexicon is None:
        cause = "is probably the wrong one, or the tokens are phones and need the lexicon"
    return InputError(
        f"has tokens that do not spell its words (they start {spelling!r} and {words!r});"
        f" the word table, the token table {cause}"
    )


def word_lattice(
    frames: FrameLattice, tables: Tables, frame_shift: Seconds, beam: float = BEAM
) -> WordLattice:
    """A word's arc runs from its first token's first frame to its last token's last; blanks and
    separators between words make wordless arcs. The best path and its score are the input's."""
    tokens = frames.of_tokens()
    try:
        return _word_lattice(frames, tokens, tables, frame_shift, beam)
    except InputError as error:
        raise InputError(f"{frames.where} {error}") from None


def _word_lattice(
    frames: FrameLattice, tokens: Lattice, tables: Tables, frame_shift: Seconds, beam: float
) -> WordLattice:
    lengths = (tokens.label != -1).astype(np.int32)
    state_frames, agree = node_frames(tokens.source, tokens.target, lengths)
    if not agree or ((tokens.label == -1) != (tokens.target == tokens.num_nodes - 1)).any():
        raise InputError(
            "does not have one arc for each frame; give the decoder's lattice, before any"
            " composition or removal of epsilons"
        )
    _symbols(np.setdiff1d(np.unique(tokens.label), [-1, 0]), tables.tokens, "token")
    deficit = _deficits(tokens)
    order = np.flatnonzero(deficit <= beam)
    order = order[np.lexsort((deficit[order], tokens.source[order]))]
    kept, deficit = tokens.with_arcs(order), deficit[order]
    original = np.asarray(kept.payload, np.int32)
    first_word, word = frames.words_on(original)
    emits = np.diff(first_word) > 0
    # A CTC topology alone, or a transducer's trivial graph, has tokens for its `aux_labels`.
    if tables.lexicon is None and np.array_equal(word, kept.label[emits]):
        names, spellings = None, tables.open_spellings()
        first_word, word = np.zeros_like(first_word), word[:0]
    elif tables.words is None:
        raise InputError("has word labels; give its word table, words.txt")
    else:
        ids = np.unique(word)
        word = np.searchsorted(ids, word).astype(np.int32)
        if len(ids) >> WORD_BITS:
            raise InputError(f"has {len(ids)} distinct words, too many; narrow its beams")
        names = _symbols(ids, tables.words, "word")
        spellings, emits = tables.spellings_of(names), np.zeros_like(emits)
    first_arc = np.searchsorted(kept.source, np.arange(tokens.num_nodes + 1)).astype(np.int32)
    search = Frames(
        first_arc,
        kept.target,
        kept.label,
        emits,
        first_word,
        (word + 1).astype(np.int32),
        kept.acoustic,
        kept.lm,
        deficit,
        np.append(deficit, 0.0)[first_arc[:-1]],
    )
    width = max(_MIN_WIDTH, min(MAX_WIDTH, MAX_EXTENSIONS // (int(state_frames[-1]) + 1)))
    width *= _LABELLED_ALLOWANCE if spellings.labelled else 1
    links, scores, states, steps, edges, end, narrowest = cut_into_words(
        search, spellings, width, float(beam)
    )
    if end < 0:
        raise _misspelled(frames, tables)
    if narrowest < beam:
        _log.warning(
            "%s is too big; where it is densest it was pruned to a beam of %.1f",
            frames.where,
            narrowest,
        )
    steps[:, 0] = original[steps[:, 0]]
    source, target, label, last_step = np.array(links.T, order="C")
    lattice = replace(
        kept,
        source=source,
        target=target,
        label=label,
        acoustic=scores[:, 0],
        lm=scores[:, 1],
        times=np.round(state_frames[states] * frame_shift, 9),
        assumptions=f"natural logs; frame shift {frame_shift:g} s; "
        + ("no lm_scores" if frames.lm_scores is None else "LM score from lm_scores"),
        payload=last_step,
    )
    lattice = connected(lattice, 0, end)
    used, label = np.unique(lattice.label, return_inverse=True)
    words, labels = word_labels(
        tables.spelled(edges, number) if names is None else names[number - 1] if number else ""
        for number in used.tolist()
    )
    return WordLattice(replace(lattice, words=words, label=labels[label]), steps)


def check_duration(lattice: Lattice, seconds: Seconds, frame_shift: Seconds, other: str) -> None:
    """`other` names the second most likely cause."""
    spanned = seconds if lattice.times is None else float(lattice.times[-1])
    # Subsampling loses a few frames of an utterance, and streaming models add a few tenths.
    if abs(spanned - seconds) > 0.4 + 0.1 * seconds:
        shift = frame_shift * seconds / max(spanned, frame_shift)
        raise InputError(
            f"{lattice.origin}: lattice {lattice.id} lasts {spanned:.2f} s but its audio"
            f" {seconds:.2f} s; the likely cause is the frame shift ({shift:.2f} would fit), or"
            f" {other}"
        )
