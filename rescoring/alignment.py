"""Edit alignment of two word strings, and the carrying of marks from one to the other."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from rescoring.spelling import normal_form

Pair = tuple[int | None, int | None]  # a place in the reference and one in the hypothesis


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """Pair the words in order with the fewest edits. None stands opposite a deleted or an
    inserted word. Words are compared by their normal form."""
    numbers: dict[str, int] = {}
    left, right = (
        [numbers.setdefault(normal_form(word), len(numbers)) for word in words]
        for words in (reference, hypothesis)
    )
    pairs: list[Pair] = []
    # The hint starts the search in a narrow band, which widens as needed; the result is exact.
    for edit in Levenshtein.opcodes(left, right, score_hint=64):
        source, target = range(edit.src_start, edit.src_end), range(edit.dest_start, edit.dest_end)
        if edit.tag == "delete":
            pairs.extend((index, None) for index in source)
        elif edit.tag == "insert":
            pairs.extend((None, index) for index in target)
        else:
            pairs.extend(zip(source, target, strict=True))
    return pairs


def carry_marks(pairs: Sequence[Pair], marks: Sequence[str]) -> list[str]:
    """The reference's marks, placed on the hypothesis's words.

    The mark of a deleted word moves to the hypothesis's previous word, unless that has one.
    """
    carried: list[str] = []
    for source, target in pairs:
        mark = "" if source is None else marks[source]
        if target is not None:
            carried.append(mark)
        elif carried and not carried[-1]:
            carried[-1] = mark
    return carried
