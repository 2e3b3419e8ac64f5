"""An utterance's N-best list, cut into alternatives for each sentence that it touches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from rescoring.alignment import align
from rescoring.tasks.acts import Alternatives

_MOST_ALTERNATIVES = 10  # of a sentence that spans several utterances

# The sentence, or None, of each word of the best hypothesis; and the hypotheses, best first.
Utterance = tuple[Sequence[int | None], Alternatives]


def sentence_alternatives(sentences: int, utterances: Iterable[Utterance]) -> list[Alternatives]:
    alternatives: list[Alternatives] = [[((), 0.0)] for _ in range(sentences)]
    for owners, hypotheses in utterances:
        if not owners:
            continue
        pieces = [(_cut(words, hypotheses[0][0], owners), weight) for words, weight in hypotheses]
        for owner in set(owners):
            if owner is not None:
                own = [(piece[owner], weight) for piece, weight in pieces]
                alternatives[owner] = _extended(alternatives[owner], own)
    return alternatives


def _cut(
    hypothesis: Sequence[str], best: Sequence[str], owners: Sequence[int | None]
) -> dict[int | None, list[str]]:
    """Each word goes where its partner in the best hypothesis went, or else the word before."""
    pieces, owner = defaultdict(list), owners[0]
    for source, target in align(best, hypothesis):
        if source is not None:
            owner = owners[source]
        if target is not None:
            pieces[owner].append(hypothesis[target])
    return pieces


def _extended(so_far: Alternatives, more: Alternatives) -> Alternatives:
    joined: dict[tuple[str, ...], float] = defaultdict(lambda: -np.inf)
    for words, log_weight in so_far:
        for piece, added in more:
            key = (*words, *piece)
            joined[key] = float(np.logaddexp(joined[key], log_weight + added))
    return sorted(joined.items(), key=lambda item: -item[1])[:_MOST_ALTERNATIVES]
