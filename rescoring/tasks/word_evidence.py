"""A word graph as the evidence automaton that the hidden-event n-gram reads."""

from typing import Any

import numpy as np

from rescoring.fsa import EPSILON, Fsas
from rescoring.lattice import Floats, Ints
from rescoring.lm import END
from rescoring.streams import Flags
from rescoring.tasks.word_graph import WordGraph


def evidence_of(
    graph: WordGraph, labels: Ints, scores: Floats, event_labels: Ints, event_scores: Floats
) -> tuple[Fsas, Ints, Flags]:
    """An arc for each word, then for each of its links an arc for each event, and at last `</s>`.
    Labels and scores are by link. Also gives each arc's link, and whether it is the word's arc."""
    lattice, opening = graph.lattice, np.flatnonzero(graph.arc < 0)
    arcs, first_link, word = np.unique(graph.arc[len(opening) :], True, True)
    first_link += len(opening)
    # A state for each node, and before it one for each word that ends there.
    nodes, ends = np.arange(lattice.num_nodes), lattice.target[arcs]
    node_state = 1 + nodes + np.searchsorted(ends, nodes, "right")
    word_state = 1 + ends + np.arange(len(arcs))
    next_state, before_word = node_state[graph.next_node], node_state[lattice.source[arcs]]
    # A word's best link is charged on the word's arc, where pruning can see it.
    word_score = np.maximum.reduceat(scores, first_link) if len(arcs) else np.zeros(0)
    events = np.flatnonzero(event_labels >= 0)
    link = np.repeat(np.arange(len(opening), len(graph.arc)), len(events))
    event, word = np.tile(events, len(word)), np.repeat(word, len(events))
    event_score = scores[link] - word_score[word] + event_scores[link, event]
    parts: list[tuple[Any, ...]] = [  # source, target, label, score, link, is a word
        (0, next_state[opening], EPSILON, scores[opening], opening, False),
        (before_word, word_state, labels[first_link], word_score, first_link, True),
        (word_state[word], next_state[link], event_labels[event], event_score, link, False),
        (node_state[-1:], node_state[-1] + 1, END, 0.0, -1, False),
    ]
    columns = [*map(np.concatenate, zip(*(np.broadcast_arrays(*p) for p in parts), strict=True))]
    order = np.argsort(columns[1], kind="stable")
    source, target, label, score, link, is_word = (column[order] for column in columns)
    return Fsas.single(source, target, label, score), link.astype(np.int32), is_word
