"""Choosing words: a joint search over words and events, then exact scores for the best strings."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from rescoring.fsa import EPSILON, EXACT, Engine, Fsas, Pruning
from rescoring.fsa.search import distinct_paths
from rescoring.lattice import Floats, Hypothesis, Ints, Lattice
from rescoring.lm import END, UNKNOWN
from rescoring.prosody.speaker import Voice
from rescoring.prosody.timing import Pace
from rescoring.spelling import normal_form
from rescoring.tasks.durations import WordTiming
from rescoring.tasks.event_lm import EventLM
from rescoring.tasks.events import EventModel
from rescoring.tasks.weights import COLUMNS
from rescoring.tasks.word_graph import WordGraph, first_pass_deficits, folded, pruned
from rescoring.transcript import Word

log = logging.getLogger(__name__)

ACOUSTIC, FIRST_LM, LM, PROSODY, DURATION, PAUSE, TAGGER, UNKNOWNS, WORDS = range(len(COLUMNS))
MOST_ARCS = 400_000  # that are rescored in one lattice: about 1 GB of memory
_ARCS_PER_SECOND, _LEAST_ARCS, _UNTIMED_ARCS = 500, 2000, 20_000
_MOST_RUNS = 32
_STRINGS, _STRINGS_BEAM = 24, 10.0  # the word strings that get exact scores
_TAGGED_STRINGS = 8
_MOST_WORDS = 40_000  # in all the strings of one lattice, so that a long one gets fewer


def arc_budget(lattice: Lattice) -> float:
    if lattice.times is None:
        return _UNTIMED_ARCS
    return max(_LEAST_ARCS, _ARCS_PER_SECOND * float(np.ptp(lattice.times)))


def graph_of(lattice: Lattice, factors: Floats, pruning: Pruning) -> WordGraph:
    first_pass = factors[ACOUSTIC], -factors[WORDS]
    most = np.inf if pruning == EXACT else arc_budget(lattice)
    if min(most, len(lattice.label)) > MOST_ARCS:
        log.warning(
            "%s: lattice %s is too big to rescore whole, so it is pruned from %d arcs to %d",
            lattice.origin, lattice.id, len(lattice.label), most := MOST_ARCS,
        )  # fmt: skip
    lattice, beam = pruned(lattice, first_pass_deficits(lattice, *first_pass), most)
    most_runs = lattice.num_nodes if pruning == EXACT else _MOST_RUNS
    return folded(lattice, first_pass_deficits(lattice, *first_pass), beam, most_runs)


@dataclass(frozen=True, eq=False)
class Search:
    """What the search of one lattice found."""

    graph: WordGraph
    composed: Fsas
    link: Ints  # (composed arc,) the link that it stands for, or -1 for `</s>`
    is_word: np.ndarray  # (composed arc,) it is the link's word, and not the event after it
    paths: list[Ints]  # composed arcs, for each string
    links: list[Ints]  # for each string, the opening link first
    scores: Floats  # (string, `COLUMNS`)

    @cached_property
    def forms(self) -> list[str]:
        return [normal_form(word) for word in self.graph.lattice.words]

    def hypothesis(self, index: int, factors: Floats, engine: Engine | None = None) -> Hypothesis:
        """With an engine, its words get confidences."""
        graph, links = self.graph, self.links[index][1:]
        lattice = graph.lattice
        words = [Word(lattice.words[label]) for label in graph.label[links].tolist()]
        if lattice.times is not None:
            times = graph.times[:2, links] + (lattice.segment.start if lattice.segment else 0.0)
            chances = self._confidences(links, engine) if engine else [None] * len(words)
            words = [
                Word(word.word, start, end, confidence=chance)
                for word, start, end, chance in zip(
                    words, *times.round(4).tolist(), chances, strict=True
                )
            ]
        scores = self.scores[index]
        return Hypothesis(
            tuple(words), graph.path(self.links[index]), scores[ACOUSTIC], scores @ factors
        )

    def _confidences(self, links: Ints, engine: Engine) -> list[float | None]:
        """The posterior that the same word is being said at the middle of each of these."""
        graph, form = self.graph, np.unique(self.forms, return_inverse=True)[1][self.graph.label]
        on_arcs = engine.arc_posteriors(self.composed)[self.is_word]
        chance = np.bincount(self.link[self.is_word], on_arcs, len(form))
        rivals = np.flatnonzero(chance > 1e-6)
        middle = np.maximum.accumulate(graph.times[:2, links].mean(0))
        first = np.searchsorted(middle, graph.times[0, rivals], "left")
        counts = np.maximum(np.searchsorted(middle, graph.times[1, rivals], "right") - first, 0)
        word = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
        rivals = np.repeat(rivals, counts)
        total = np.bincount(word, chance[rivals] * (form[rivals] == form[links[word]]), len(links))
        return list(total.clip(0, 1).round(4).tolist())


@dataclass(frozen=True)
class WordChooser:
    """With no event model it is a plain n-gram rescorer."""

    lm: EventLM
    events: EventModel | None
    timing: WordTiming | None
    engine: Engine
    pruning: Pruning
    nbest: int = 1  # the strings that the caller needs

    def search(
        self, graph: WordGraph, voice: Voice | None, factors: Floats, wanted: Floats
    ) -> Search:
        """Search under `factors`, and score the strings in the `wanted` columns at least."""
        lattice, timed = graph.lattice, graph.lattice.times is not None
        forms = [normal_form(word) for word in lattice.words]
        labels = np.array([EPSILON, *map(self.lm.label, forms[1:], lattice.words[1:])], np.int32)
        pace = Pace.of(*graph.times[:2, graph.best])
        of_link = np.zeros((len(graph.arc), len(COLUMNS)))
        of_link[:, ACOUSTIC], of_link[:, FIRST_LM] = (
            graph.first_pass("acoustic"),
            graph.first_pass("lm"),
        )
        of_link[:, WORDS], of_link[:, UNKNOWNS] = graph.arc >= 0, labels[graph.label] == UNKNOWN
        rows = None
        if self.timing and timed and wanted[[DURATION, PAUSE]].any():
            rows = self.timing.table(forms)
            own = rows[graph.label]  # which word comes next is known only along a path
            of_link[:, [DURATION, PAUSE]] = np.nan_to_num(
                self.timing.scores(own, 0 * own, graph.times, pace)
            ).T
        features = heard = None
        if self.events and timed and wanted[[PROSODY, TAGGER]].any():
            features, heard = self._listen(self.events, graph, pace, voice)

        event_scores = np.zeros((len(graph.arc), len(self.lm.event_labels)))
        if heard is not None and self.lm.has_events:
            event_scores = factors[PROSODY] * heard
        link_scores = of_link @ factors + factors[LM] * self.lm.word_scores(labels)[graph.label]
        evidence, link, is_word = _evidence(
            graph, labels, self.lm.event_labels, link_scores, event_scores
        )
        composed, origin = self.engine.compose(
            evidence, self.lm.lm.grammar, factors[LM], self.pruning
        )
        link, is_word = link[origin], is_word[origin]
        form = np.unique(forms, return_inverse=True)[1].astype(np.int32) + 1
        count = self.nbest
        if self.events:  # else the search is exact
            count = max(count, 2, min(_STRINGS, _MOST_WORDS // (len(graph.best) + 1)))
        beam = np.inf if self.pruning == EXACT or self.nbest > 1 else _STRINGS_BEAM
        (paths,) = distinct_paths(composed, form[graph.label[link]] * is_word, count, beam)

        strings = [link[path[~is_word[path]][:-1]] for path in paths]
        scores = np.stack([of_link[links].sum(0) for links in strings])
        lengths = [len(links) - 1 for links in strings]
        spoken = np.concatenate([links[1:] for links in strings])
        words, owner = graph.label[spoken], np.repeat(np.arange(len(strings)), lengths)
        if self.timing and rows is not None:
            pauses = self.timing.scores(
                rows[words], rows[np.roll(words, -1)], graph.times[:, spoken], pace
            )[1]
            scores[:, PAUSE] = np.bincount(owner, pauses, len(strings))
        own_events = heard is not None and self.lm.has_events
        scores[:, LM], with_prosody = self.lm.totals(
            lengths,
            labels[words],
            heard[spoken] if heard is not None and own_events else None,
            self.engine,
        )
        scores[:, PROSODY] = with_prosody - scores[:, LM]
        if self.events and heard is not None and features is not None:
            if (
                not own_events
            ):  # the user's n-gram has none, so the model's tells how the words sound
                ours = self.events.lm.labels(forms)[words]
                alone, with_prosody = self.events.lm.totals(
                    lengths, ours, heard[spoken], self.engine
                )
                scores[:, PROSODY] = with_prosody - alone
            if wanted[TAGGER]:
                best = np.argsort(-scores @ factors, kind="stable")[:_TAGGED_STRINGS]
                found = self._tagger_scores(
                    self.events, [strings[k][1:] for k in best], graph, forms, features, heard
                )
                scores[:, TAGGER] = found.min()
                scores[best, TAGGER] = found
        return Search(graph, composed, link, is_word, paths, strings, scores)

    @staticmethod
    def _listen(
        model: EventModel, graph: WordGraph, pace: Pace, voice: Voice | None
    ) -> tuple[torch.Tensor, Floats]:
        """Each link's features, and its score for each event. The end of an utterance scores 0:
        it may be where a cut ends, and not a sentence."""
        ticks = np.round(np.nan_to_num(graph.times, nan=-1.0) * 1000).astype(np.int64)
        key = (
            (ticks[0] << 36)
            + ((ticks[1] - ticks[0]) << 18)
            + np.where(ticks[2] < 0, -1, ticks[2] - ticks[1])
        )
        _, distinct, inverse = np.unique(key, return_index=True, return_inverse=True)
        start, end, next_start = graph.times[:, distinct]
        features = model.features.of_arcs(start, end, next_start, pace, voice)
        scores = model.prosody_scores(features) * np.isfinite(next_start)[:, None]
        return features[inverse], scores[inverse]

    def _tagger_scores(self, model, strings, graph, forms, features, heard):
        import os

        texts = [[forms[label] for label in graph.label[links]] for links in strings]
        alone = model.tagger_logits(
            [(t, torch.full_like(features[l], torch.nan)) for t, l in zip(texts, strings)]
        )
        alone = [a[:, :-1].log_softmax(1).numpy() for a in alone]
        if os.environ.get("RATIO"):
            both = model.tagger_logits([(t, features[l]) for t, l in zip(texts, strings)])
            ratio = np.concatenate(
                [
                    (b[:, :-1].log_softmax(1).numpy() - a) * np.isfinite(graph.times[2, l])[:, None]
                    for a, b, l in zip(alone, both, strings)
                ]
            )
            a, b = model.lm.totals(
                [len(l) for l in strings], model.lm.labels(sum(texts, [])), ratio, self.engine
            )
            return b - a
        return np.array(
            [np.logaddexp.reduce(a + heard[l], 1).sum() for a, l in zip(alone, strings)]
        )


def _evidence(
    graph: WordGraph, labels: Ints, event_labels: Ints, link_scores: Floats, event_scores: Floats
) -> tuple[Fsas, Ints, np.ndarray]:
    """An arc for each word, then for each of its links an arc for each event, then `</s>`.
    Also gives each arc's link, and whether it is the word's arc."""
    lattice = graph.lattice
    opening = int((graph.arc < 0).sum())
    arcs, first_link, owner = np.unique(graph.arc[opening:], return_index=True, return_inverse=True)
    # A state for each node, and before it one for each word that ends there.
    ends = lattice.target[arcs]
    node_state = np.arange(1, lattice.num_nodes + 1) + np.searchsorted(
        ends, np.arange(lattice.num_nodes), "right"
    )
    word_state = 1 + ends + np.arange(len(arcs))
    first_link += opening
    # A word's best link is charged on the word's arc, where pruning can see it.
    word_score = np.maximum.reduceat(link_scores, first_link) if len(arcs) else np.zeros(0)
    events = np.flatnonzero(event_labels >= 0)
    links, event = (
        np.repeat(np.arange(opening, len(graph.arc)), len(events)),
        np.tile(events, len(owner)),
    )
    after_word = np.repeat(owner, len(events))
    next_state, opening_links = node_state[graph.next_node], np.arange(opening)
    parts = [  # source, target, label, score, link, is a word
        (0, next_state[:opening], EPSILON, link_scores[:opening], opening_links, False),
        (node_state[lattice.source[arcs]], word_state, labels[lattice.label[arcs]], word_score, first_link, True),
        (
            word_state[after_word], next_state[links], event_labels[event],
            link_scores[links] - word_score[after_word] + event_scores[links, event], links, False,
        ),
        (node_state[-1:], node_state[-1] + 1, END, 0.0, -1, False),
    ]  # fmt: skip
    columns = [
        np.concatenate(c) for c in zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    ]
    order = np.argsort(columns[1], kind="stable")
    source, target, label, score, link, is_word = (column[order] for column in columns)
    return Fsas.single(source, target, label, score), link.astype(np.int32), is_word
