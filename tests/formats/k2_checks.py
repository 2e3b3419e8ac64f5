"""Frame lattices written by hand, and their paths by brute force."""

import numpy as np

from rescoring.formats.k2_frames import FrameLattice

LETTERS = dict(enumerate(["<blk>", "|", "A", "N", "O", "T"]))
PIECES = dict(enumerate(["<blk>", "<unk>", "▁", "▁A", "▁NO", "N", "T"]))
WORDS = dict(enumerate(["<eps>", "<UNK>", "!SIL", "A", "AN", "ANN", "NO", "KNOW", "NOT", "NOÉ"]))


def frames_of(arcs, lm=None) -> FrameLattice:
    """Arcs are (source, target, token, score, words)."""
    table = np.array([(*arc[:3], np.float32(arc[3]).view(np.int32)) for arc in arcs], np.int32)
    first = np.cumsum([0] + [len(arc[4]) for arc in arcs], dtype=np.int32)
    words = np.array([word for arc in arcs for word in arc[4]], np.int32)
    return FrameLattice("u", "f", table.reshape(-1, 4), lm, first, words)


def chain(text: str, tokens, words=WORDS) -> FrameLattice:
    """A frame for each field: `_` is blank, `N:NO` has a label, and `$` is the final arc."""
    token_ids = {token: number for number, token in tokens.items()} | {"_": 0, "$": -1}
    word_ids = {word: number for number, word in words.items()}
    arcs = []
    for frame, field in enumerate(text.split()):
        token, *labels = field.split(":")
        arcs.append((frame, frame + 1, token_ids[token], -1, [word_ids[w] for w in labels]))
    return frames_of(arcs)


def dense(log_probs) -> FrameLattice:
    """Every token in every frame, with no labels."""
    arcs = [(t, t + 1, k, score, []) for (t, k), score in np.ndenumerate(log_probs)]
    return frames_of([*arcs, (len(log_probs), len(log_probs) + 1, -1, 0, [])])


def paths_of(lattice, node=0):
    """The arcs of every path."""
    if node == lattice.num_nodes - 1:
        yield []
    for arc in np.flatnonzero(lattice.source == node):
        for rest in paths_of(lattice, lattice.target[arc]):
            yield [arc, *rest]


def spans_of(lattice, path):
    times = lattice.times
    return [
        (lattice.words[lattice.label[arc]], times[lattice.source[arc]], times[lattice.target[arc]])
        for arc in path
        if lattice.label[arc]
    ]
