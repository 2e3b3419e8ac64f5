"""An n-gram as the grammar over words and hidden events: P(W, S)."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np

from rescoring.fsa import EPSILON, EXACT, Engine, Fsas, Pruning
from rescoring.lattice import Floats, Ints
from rescoring.lm import END, UNKNOWN, NgramLM
from rescoring.spelling import other_spellings
from rescoring.tasks.event_set import Event, Example, turn_tokens

_LEAST_UNKNOWN_LOG_PROB = math.log(1e-7)
# What other tools' punctuated texts call the marks.
_ALIASES = {
    ",": ("<comma>", ",comma"),
    ".": ("<period>", ".period", "<stop>", "<fullstop>"),
    "?": ("<question>", "<questionmark>", "?questionmark"),
}


class EventLM:
    """Give no events but the empty one, and it is a plain n-gram."""

    def __init__(self, lm: NgramLM, events: Sequence[Event]) -> None:
        self.lm = lm
        # (event,) with -1 for an event that the n-gram lacks
        self.event_labels = np.array([EPSILON, *map(self._event_label, events[1:])], np.int32)
        self.label = lru_cache(maxsize=1 << 18)(self._label)
        # An unknown word scores as a rare one: neither banned, nor favoured as a whole class is.
        log_probs = np.asarray(lm.unigram_log_probs, np.float64)
        rarest = log_probs[UNKNOWN + 1 :].min(initial=0.0)
        bounded = max(min(log_probs[UNKNOWN], rarest), _LEAST_UNKNOWN_LOG_PROB)
        self._unknown_correction = bounded - log_probs[UNKNOWN]

    @property
    def has_events(self) -> bool:
        return bool((self.event_labels > 0).any())

    def _find(self, spellings: Iterable[str]) -> int | None:
        cased = (s for base in spellings for s in (base, base.upper(), base.capitalize()))
        return next((label for s in cased if (label := self.lm.ids.get(s, 0)) >= UNKNOWN), None)

    def _event_label(self, event: Event) -> int:
        return self._find((event.token, *_ALIASES.get(event.token, ()))) or -1

    def _label(self, form: str, written: str | None = None) -> int:
        """The n-gram's word: as written, or in another case, or in another spelling."""
        return self._find((written or form, form)) or self._find(other_spellings(form)) or UNKNOWN

    def labels(self, forms: Iterable[str]) -> Ints:
        return np.array([self.label(form) for form in forms], np.int32)

    def observed_labels(self, tokens: Iterable[str]) -> Ints:
        return np.array([self.lm.ids.get(token, EPSILON) for token in tokens], np.int32)

    def word_scores(self, labels: Ints) -> Floats:
        """What to add to the n-gram's own score for each word."""
        return np.where(labels == UNKNOWN, self._unknown_correction, 0.0)

    def _chains(
        self, lengths: Sequence[int], words: Ints, observed: Ints, event_scores: Floats
    ) -> tuple[Fsas, Ints]:
        """For each word: its arc, an arc for each event, and the arc of what is observed after it.
        Also gives each arc's place in a (word, event + 2) table."""
        table = np.empty((len(words), len(self.event_labels) + 2), np.int32)
        table[:, 0], table[:, 1:-1], table[:, -1] = words, self.event_labels, observed
        scores = np.zeros(table.shape)
        scores[:, 0], scores[:, 1:-1] = self.word_scores(words), event_scores
        present = (table >= 0) & (scores > -np.inf)
        present[:, -1] &= observed != EPSILON
        opens_step = np.zeros(table.shape, bool)
        opens_step[:, :2], opens_step[:, -1] = True, present[:, -1]
        step = opens_step.cumsum().reshape(table.shape) - 1
        steps_before = np.append(step[:, 0], step[-1, -1] + 1)[np.cumsum([0, *lengths])]
        fsas = Fsas.chains(np.diff(steps_before), step[present], table[present], scores[present])
        return fsas, np.flatnonzero(present).astype(np.int32)

    def posteriors(
        self,
        lengths: Sequence[int],
        words: Ints,
        observed: Ints,
        event_scores: Floats,
        engine: Engine,
        pruning: Pruning,
    ) -> Floats:
        """P(event | W, F) as (word, event), for strings of these lengths laid end to end."""
        evidence, place = self._chains(lengths, words, observed, event_scores)
        composed, origin = engine.compose(evidence, self.lm.grammar, 1.0, pruning)
        width = len(self.event_labels) + 2
        table = np.bincount(place[origin], engine.arc_posteriors(composed), len(words) * width)
        return table.reshape(-1, width)[:, 1:-1].astype(float)

    def totals(
        self, lengths: Sequence[int], words: Ints, event_scores: Floats | None, engine: Engine
    ) -> tuple[Floats, Floats]:
        """log P(W) and log P(W, F) of whole utterances: the exact sums over all event sequences."""
        ends = np.cumsum(lengths)
        closed = np.insert(words, ends, END)  # `</s>` as one more word, with no event after it
        scores = np.zeros((len(closed), len(self.event_labels)))
        is_end = closed == END
        scores[is_end, 1:] = -np.inf
        evidence, place = self._chains([n + 1 for n in lengths], closed, 0 * closed, scores)
        composed, origin = engine.compose(evidence, self.lm.grammar, 1.0, EXACT)
        of_words = engine.total_scores(composed)
        if event_scores is None:
            return of_words, of_words
        table = np.zeros((len(closed), len(self.event_labels) + 2))
        table[~is_end, 1:-1] = event_scores
        heard = composed._replace(score=composed.score + table.ravel()[place[origin]])
        return of_words, engine.total_scores(heard)


def event_lines(examples: Iterable[Example], events: Sequence[Event]) -> Iterator[list[str]]:
    """Training text for the hidden-event n-gram. Lines are long, as the streams that it decodes
    are: `</s>` must take little probability from the words that follow a full stop."""
    for example in examples:
        after = [events[label].token for label in example.labels(events).tolist()]
        observed = turn_tokens(example.stream) if example.stream else [""] * len(after)
        for piece in example.pieces(repeat(100), 1000):
            columns = zip(example.forms[piece], after[piece], observed[piece], strict=True)
            yield [token for tokens in columns for token in tokens if token]


def plain_lines(examples: Iterable[Example]) -> Iterator[list[str]]:
    """The same text without events, in lines as long as utterances: a sentence or a few."""
    for example in examples:
        yield from (example.forms[piece] for piece in example.pieces(repeat(12), 1000))
