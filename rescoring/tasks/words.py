"""Choosing words: a joint search over words and events, then exact scores for the best strings."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rescoring.fsa import EPSILON, EXACT, Engine, Fsas, Pruning
from rescoring.fsa.search import distinct_paths
from rescoring.lattice import Floats, Hypothesis, Ints
from rescoring.lm import UNKNOWN
from rescoring.prosody.speaker import Voice
from rescoring.prosody.timing import Pace
from rescoring.streams import Flags
from rescoring.tasks.durations import WordTiming
from rescoring.tasks.event_lm import EventLM
from rescoring.tasks.events import EventModel
from rescoring.tasks.weights import (
    ACOUSTIC,
    COLUMNS,
    DURATION,
    FIRST_LM,
    LM,
    PAUSE,
    PROSODY,
    TAGGER,
    UNKNOWNS,
    WORDS,
)
from rescoring.tasks.word_evidence import evidence_of
from rescoring.tasks.word_graph import WordGraph, ranges
from rescoring.transcript import Word

_STRINGS, _STRINGS_BEAM = 24, 10.0  # the word strings that get exact scores
_TAGGED_STRINGS = 8
_MOST_WORDS = 40_000  # in all the strings of one lattice, so that a long one gets fewer


@dataclass(frozen=True, eq=False)
class Search:
    """What the search of one lattice found."""

    graph: WordGraph
    composed: Fsas
    link: Ints  # (composed arc,) the link that it stands for, or -1 for `</s>`
    is_word: Flags  # (composed arc,) it is the link's word, and not the event after it
    paths: list[Ints]  # the composed arcs of each word string

    @cached_property
    def links(self) -> list[Ints]:
        """Of each string, the opening link first."""
        return [self.link[path[~self.is_word[path]][:-1]] for path in self.paths]

    def forms(self, string: int) -> tuple[str, ...]:
        labels = self.graph.label[self.links[string][1:]].tolist()
        return tuple(self.graph.forms[label] for label in labels)

    def hypothesis(
        self, string: int, scores: Floats, factors: Floats, engine: Engine | None = None
    ) -> Hypothesis:
        """With an engine, its words get confidences."""
        graph, lattice, links = self.graph, self.graph.lattice, self.links[string][1:]
        columns = [[lattice.words[label] for label in graph.label[links].tolist()]]
        if lattice.times is not None:
            offset = lattice.segment.start if lattice.segment else 0.0
            columns += (graph.times[:2, links] + offset).round(4).tolist()
        words = [Word(*fields) for fields in zip(*columns, strict=True)]
        if engine and lattice.times is not None:
            chances = self._confidences(links, engine).tolist()
            words = [word._replace(confidence=p) for word, p in zip(words, chances, strict=True)]
        path = graph.path(self.links[string])
        return Hypothesis(tuple(words), path, float(scores[ACOUSTIC]), float(scores @ factors))

    def _confidences(self, links: Ints, engine: Engine) -> Floats:
        """The posterior that the same word is being said at the middle of each of these."""
        form, (start, end, _) = self.graph.form_number, self.graph.times
        on_arcs = engine.arc_posteriors(self.composed)[self.is_word]
        chance = np.bincount(self.link[self.is_word], on_arcs, len(form))
        rivals = np.flatnonzero(chance > 1e-6)
        middle = np.maximum.accumulate((start[links] + end[links]) / 2)
        first = np.searchsorted(middle, start[rivals], "left")
        owner, word = ranges(
            first, np.maximum(np.searchsorted(middle, end[rivals], "right"), first)
        )
        same = form[rivals[owner]] == form[links[word]]
        return (
            np.bincount(word, chance[rivals[owner]] * same, len(links))
            .astype(float)
            .clip(0, 1)
            .round(4)
        )


class _Links(NamedTuple):
    """What is known of each link before any path is."""

    scores: Floats  # (link, `COLUMNS`), where a column is a sum over links
    lm_label: Ints  # (link,)
    event_scores: Floats | None  # (link, event) from prosody
    timing: Floats | None  # (label, column) the `WordTiming` row of each of the lattice's words
    pace: Pace


@dataclass(frozen=True)
class WordChooser:
    """With no event model and no timing it is a plain n-gram rescorer."""

    lm: EventLM
    events: EventModel | None
    timing: WordTiming | None
    engine: Engine
    pruning: Pruning
    nbest: int = 1  # the strings that the caller needs

    def choose(
        self, graph: WordGraph, voice: Voice | None, factors: Floats, wanted: Floats
    ) -> tuple[Search, Floats]:
        """Search under `factors`. The strings' scores, (string, `COLUMNS`), may lack the columns
        in which `wanted` is 0."""
        links = self._links(graph, voice, wanted)
        search = self._search(graph, links, factors)
        scores = self._exact_scores(search, links)
        if self.events and links.event_scores is not None and wanted[TAGGER] and len(scores) > 1:
            best = np.argsort(-scores @ factors, kind="stable")[:_TAGGED_STRINGS]
            gains = (
                _tagged_prosody(self.events, search, best, links.event_scores)
                - scores[best, PROSODY]
            )
            scores[best, TAGGER] = gains - gains.mean()
        return search, scores

    def _links(self, graph: WordGraph, voice: Voice | None, wanted: Floats) -> _Links:
        spellings, timed = graph.lattice.words, graph.lattice.times is not None
        labels = np.array([EPSILON, *map(self.lm.label, graph.forms[1:], spellings[1:])], np.int32)
        pace = Pace.of(*graph.times[:2, graph.best])
        scores = np.zeros((len(graph.arc), len(COLUMNS)))
        scores[:, ACOUSTIC], scores[:, FIRST_LM] = map(graph.first_pass, ("acoustic", "lm"))
        scores[:, WORDS], scores[:, UNKNOWNS] = graph.arc >= 0, labels[graph.label] == UNKNOWN
        timing = event_scores = None
        if self.timing and timed and wanted[[DURATION, PAUSE]].any():
            timing = self.timing.table(graph.forms)
            own = timing[graph.label]  # which word comes next is known only along a path
            scores[:, [DURATION, PAUSE]] = np.nan_to_num(
                self.timing.scores(own, 0 * own, graph.times, pace)
            ).T
        if self.events and timed and wanted[[PROSODY, TAGGER]].any():
            event_scores = _event_scores(self.events, graph, pace, voice)
        return _Links(scores, labels[graph.label], event_scores, timing, pace)

    def _search(self, graph: WordGraph, links: _Links, factors: Floats) -> Search:
        event_scores = np.zeros((len(graph.arc), len(self.lm.event_labels)))
        if links.event_scores is not None and self.lm.has_events:
            event_scores = factors[PROSODY] * links.event_scores
        link_scores = links.scores @ factors + factors[LM] * self.lm.word_scores(links.lm_label)
        evidence, link, is_word = evidence_of(
            graph, links.lm_label, link_scores, self.lm.event_labels, event_scores
        )
        composed, origin = self.engine.compose(
            evidence, self.lm.lm.grammar, factors[LM], self.pruning
        )
        link, is_word, count = link[origin], is_word[origin], self.nbest
        if self.events:  # else the search is exact
            count = max(count, 2, min(_STRINGS, _MOST_WORDS // (len(graph.best) + 1)))
        beam = np.inf if self.pruning == EXACT or self.nbest > 1 else _STRINGS_BEAM
        (paths,) = distinct_paths(composed, graph.form_number[link] * is_word, count, beam)
        return Search(graph, composed, link, is_word, paths)

    def _exact_scores(self, search: Search, links: _Links) -> Floats:
        graph, lengths = search.graph, [len(string) - 1 for string in search.links]
        spoken = np.concatenate([string[1:] for string in search.links])
        scores = np.stack([links.scores[string].sum(0) for string in search.links])
        if self.timing and links.timing is not None:
            rows = links.timing[graph.label[spoken]]
            pauses = self.timing.scores(
                rows, np.roll(rows, -1, 0), graph.times[:, spoken], links.pace
            )[1]
            scores[:, PAUSE] = np.bincount(
                np.repeat(range(len(lengths)), lengths), pauses, len(lengths)
            )
        heard = None if links.event_scores is None else links.event_scores[spoken]
        own = heard if self.lm.has_events else None
        alone, with_prosody = self.lm.totals(lengths, links.lm_label[spoken], own, self.engine)
        scores[:, LM] = alone
        if (
            self.events and own is not heard
        ):  # the user's n-gram has no events, so the model's serves
            labels = self.events.lm.labels(graph.forms)[graph.label[spoken]]
            alone, with_prosody = self.events.lm.totals(lengths, labels, heard, self.engine)
        scores[:, PROSODY] = with_prosody - alone
        return scores


def _event_scores(model: EventModel, graph: WordGraph, pace: Pace, voice: Voice | None) -> Floats:
    """The classifier runs once for each distinct start, end and next start. The end of an utterance
    scores 0: it may be where a cut ends, and not a sentence."""
    inside = np.flatnonzero(np.isfinite(graph.times[2]))
    start, end, next_start = np.round(graph.times[:, inside] * 1000).astype(np.int64)
    key = (start << 36) + ((end - start) << 18) + (next_start - end)
    _, distinct, inverse = np.unique(key, return_index=True, return_inverse=True)
    start, end, next_start = graph.times[:, inside[distinct]]
    scores = np.zeros((len(graph.arc), len(model.events)))
    scores[inside] = model.prosody_scores(
        model.features.of_arcs(start, end, next_start, pace, voice)
    )[inverse]
    return scores


def _tagged_prosody(
    model: EventModel, search: Search, strings: np.ndarray, event_scores: Floats
) -> Floats:
    """log P(F | W), up to a constant, with the tagger and not the n-gram telling which events the
    words allow. It reads no prosody here, and the words' own probability does not count again."""
    texts = [search.forms(string) for string in strings]
    unheard: list[Tensor] = [
        torch.full((len(text), len(model.features.names)), torch.nan) for text in texts
    ]
    logits = model.tagger_logits(list(zip(texts, unheard, strict=True)))
    joint = (
        own[:, :-1].log_softmax(1).numpy() + event_scores[search.links[string][1:]]
        for own, string in zip(logits, strings, strict=True)
    )
    return np.array([np.logaddexp.reduce(table, 1).sum() for table in joint])
