import itertools
import random

import numpy as np
import pytest

from rescoring import metrics
from rescoring.counts import Errors, Matches, WordErrors
from rescoring.lattice import Lattice, connected
from rescoring.transcript import Sentence, Word


def sentences(text):
    """`|` parts sentences, `act:` opens one, `*` marks an edited word."""
    result = []
    for part in filter(None, text.split("|")):
        act, _, body = part.rpartition(":")
        words = tuple(
            Word(
                token.strip("*,.?"),
                punctuation=token[-1] if token[-1] in ",.?" else "",
                disfluency="edited" if token[0] == "*" else None,
            )
            for token in body.split()
        )
        result.append(Sentence(words, act=act.strip() or None))
    return result


def compare(reference, hypothesis):
    return metrics.compare(sentences(reference), sentences(hypothesis))


def test_word_errors_are_split_by_kind():
    reference, hypothesis = ["a", "b", "c", "d", "e", "f", "g"], ["a", "x", "c", "e", "f", "g", "h"]
    assert metrics.word_errors(reference, hypothesis) == WordErrors(7, 1, 1, 1)


def test_case_marks_variants_and_noises_are_no_errors():
    hypothesis = ["<s>", "read(2)", "[NOISE]", "it", "<unk>"]
    assert metrics.word_errors(["Read", "it."], hypothesis) == WordErrors(2, insertions=1)


def test_word_error_totals_equal_kaldis():
    kaldialign = pytest.importorskip("kaldialign")
    chance = random.Random(0)
    for size in [6] * 200 + [900] * 3:
        left, right = (chance.choices("abcd", k=chance.randint(1, size)) for _ in range(2))
        expected = kaldialign.edit_distance(left, right)["total"]
        assert metrics.word_errors(left, right).errors == expected


def test_a_wrong_mark_is_a_miss_and_a_false_alarm():
    found = metrics.punctuation_matches(compare("a, b. c d?", "a, b, c. d?"))
    assert found == {
        ",": Matches(1, 1, 0),
        ".": Matches(0, 1, 1),
        "?": Matches(1, 0, 0),
        "all": Matches(2, 2, 1),
    }
    assert (found["all"].precision, found["all"].recall, found["all"].f1) == (2 / 4, 2 / 3, 4 / 7)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("a b. c", "a. c", Matches(1, 0, 0)),
        ("a. b. c", "a. c", Matches(1, 0, 1)),
        ("a, b c", "b c", Matches(0, 0, 1)),
        ("a. c", "a uh. c", Matches(1, 0, 0)),
        ("a. c", "a. uh. c", Matches(1, 1, 0)),
        ("a b. c", "a x. c", Matches(1, 0, 0)),
        ("a [noise]. c", "a. c", Matches(1, 0, 0)),
        ("a, b.", "", Matches(0, 0, 2)),
    ],
)
def test_marks_of_unaligned_words_move_to_the_previous_word(reference, hypothesis, expected):
    assert metrics.punctuation_matches(compare(reference, hypothesis))["all"] == expected


def test_inside_leaves_out_the_last_boundary():
    comparison = compare("a. b c.", "a. b. c?")
    assert metrics.punctuation_matches(comparison, inside=True)["all"] == Matches(1, 1, 0)
    assert metrics.sentence_end_matches(comparison, inside=True) == Matches(1, 1, 0)
    assert metrics.boundary_errors(comparison, inside=True) == Errors(1, 2)
    assert metrics.boundary_errors(compare("a b c", ""), inside=True) == Errors(2, 2)


def test_boundary_error_is_over_every_word():
    comparison = compare("a b|c d e", "a b c|d e")
    assert metrics.boundary_errors(comparison) == Errors(2, 5)
    assert metrics.boundary_floor(comparison) == Errors(0, 5)
    assert metrics.sentence_end_matches(comparison) == Matches(1, 1, 1)


def test_the_floor_is_the_error_of_the_best_labelling():
    reference, words = "a b|c d e|f g", ["a", "x", "c", "e", "f", "y", "g"]
    labellings = (
        "".join(word + end for word, end in zip(words, [*ends, ""], strict=True))
        for ends in itertools.product(" |", repeat=len(words) - 1)
    )
    best = min(metrics.boundary_errors(compare(reference, text)).errors for text in labellings)
    assert metrics.boundary_floor(compare(reference, " ".join(words))) == Errors(best, 7)
    assert best == 2


def test_a_deleted_edited_word_is_a_miss():
    comparison = compare("*we *x go *to to it", "*we go to *to it")
    assert metrics.disfluency_matches(comparison, "edited") == Matches(1, 1, 2)


def test_acts_are_scored_by_majority_and_jointly_by_exact_span():
    comparison = compare("q: a b c|s: d e|b: f|s: g h|i", "q: a b|s: c d e|b: f|q: g h|s: i")
    assert metrics.act_errors(comparison) == Errors(1, 4)
    assert metrics.joint_errors(comparison) == (Errors(7, 8), Errors(3, 4))


def random_lattice(chance):
    nodes, words = chance.randint(2, 6), ["", "a", "B", "c(2)", "<sil>", "z"]
    arcs = [(n, n + 1) for n in range(nodes - 1)]
    arcs += [sorted(chance.sample(range(nodes), 2)) for _ in range(5)]
    source, target = np.array(arcs, np.int32).T
    label = np.array([chance.randrange(len(words)) for _ in arcs], np.int32)
    zeros = np.zeros(len(arcs))
    lattice = Lattice("u", "", "htk", words, source, target, label, zeros, zeros, None)
    return connected(lattice, 0, nodes - 1)


def paths(lattice, node=0):
    if node == lattice.num_nodes - 1:
        yield []
    for arc in np.flatnonzero(lattice.source == node):
        for rest in paths(lattice, lattice.target[arc]):
            yield [lattice.words[lattice.label[arc]], *rest]


def test_the_oracle_is_the_best_of_all_paths():
    chance = random.Random(1)
    for _ in range(100):
        first, second = random_lattice(chance), random_lattice(chance)
        reference = chance.choices("abcd", k=chance.randint(0, 7))
        best = min(metrics.word_errors(reference, path).errors for path in paths(first))
        assert metrics.oracle_errors(first, reference) == Errors(best, len(reference))
        joined = (a + b for a, b in itertools.product(paths(first), paths(second)))
        best = min(metrics.word_errors(reference, path).errors for path in joined)
        assert metrics.oracle_errors([first, second], reference).errors == best
