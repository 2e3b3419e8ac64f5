import re
from itertools import groupby, product

import numpy as np
import pytest
from pytest import approx

from rescoring.errors import InputError
from rescoring.formats import k2_frames
from rescoring.formats.k2_frames import check_duration, word_lattice
from rescoring.formats.k2_spelling import Tables, read_lexicon
from tests.formats.k2_checks import (
    LETTERS,
    PIECES,
    WORDS,
    chain,
    dense,
    frames_of,
    paths_of,
    spans_of,
)

PHONES = dict(enumerate(["<eps>", "SIL", "AE", "N", "OW", "T", "AA"]))
LEXICON = {
    "A": [["AE"]],
    "AN": [["AE", "N"]],
    "NO": [["N", "OW"]],
    "KNOW": [["N", "OW"]],
    "NOT": [["N", "AA", "T"], ["N", "AA"]],
}


def spans(frames, tables):
    lattice = word_lattice(frames, tables, 1.0).lattice
    (found,) = {tuple(spans_of(lattice, path)) for path in paths_of(lattice)}
    return list(found)


@pytest.mark.parametrize(
    "text",
    [
        "_ N:NO N _ O _ | _ A:AN N N | $",
        "_ N N _ O _ |:NO _ A N N:AN | $",
        "_ N N _ O _ | _ A:NO N N | $:AN",
        "_:NO:AN N N _ O _ | _ A N N | $",
        "_ N N _ O _ | _ A N N | $",
    ],
)
def test_times_come_from_the_tokens_wherever_the_label_lies(text):
    assert spans(chain(text, LETTERS), Tables(LETTERS, WORDS)) == [("NO", 1, 5), ("AN", 8, 11)]


def test_pieces_spell_words_whatever_their_case():
    words = {number: word.lower() for number, word in WORDS.items()}
    frames = chain("▁NO _ T ▁A:NOT N _ N:ANN _ $", PIECES)
    assert spans(frames, Tables(PIECES, words)) == [("not", 0, 3), ("ann", 3, 7)]


def test_unknown_words_and_letters_are_spelled_by_the_unknown_piece():
    frames = chain("▁:<UNK> <unk> _ ▁NO <unk>:NOÉ $", PIECES)
    assert spans(frames, Tables(PIECES, WORDS)) == [("<UNK>", 0, 2), ("NOÉ", 3, 5)]


def test_a_transducer_may_emit_a_token_in_consecutive_frames():
    with_words = chain("▁A:ANN N N _ $", PIECES)
    with_tokens = chain("▁A:▁A N:N N:N _ $", PIECES, PIECES)
    assert spans(with_words, Tables(PIECES, WORDS)) == [("ANN", 0, 3)]
    assert spans(with_tokens, Tables(PIECES, WORDS)) == [("ANN", 0, 3)]
    assert spans(chain("▁A:▁A N:N N _ $", PIECES, PIECES), Tables(PIECES)) == [("AN", 0, 3)]


def test_the_lexicon_parts_phones_and_labels_part_homophones():
    frames = chain("SIL AE N N:AN _ N OW _ N:KNOW AA:NOT _ SIL AE $:A", PHONES)
    expected = [("AN", 1, 4), ("KNOW", 5, 7), ("NOT", 8, 10), ("A", 12, 13)]
    assert spans(frames, Tables(PHONES, WORDS, LEXICON)) == expected


def test_silence_alone_is_one_wordless_arc():
    lattice = word_lattice(chain("_ | _ $", LETTERS), Tables(LETTERS, WORDS), 0.04).lattice
    assert (lattice.label.tolist(), lattice.times.tolist()) == ([0], [0, 0.12])


@pytest.mark.parametrize(("tokens", "boundary"), [(LETTERS, "|"), (PIECES, "▁")])
def test_each_word_string_has_the_score_of_its_best_alignment(tokens, boundary, monkeypatch):
    monkeypatch.setattr(k2_frames, "MAX_WIDTH", 10**6)
    log_probs = np.log(np.random.default_rng(0).dirichlet(np.ones(len(tokens)), 4))
    expected = {}
    for path in product(range(len(tokens)), repeat=4):
        text = "".join(tokens[token] for token, _ in groupby(path) if token)
        words = tuple(text.replace(boundary, " ").split())
        expected[words] = max(expected.get(words, -np.inf), log_probs[range(4), path].sum())
    frames = dense(log_probs)
    words = word_lattice(frames, Tables(tokens), 1.0, beam=100)
    lattice, found = words.lattice, {}
    for path in paths_of(lattice):
        string = tuple(word for word, _, _ in spans_of(lattice, path))
        score = lattice.acoustic[path].sum()
        found[string] = max(found.get(string, -np.inf), score)
        original = frames.arcs[words.frame_arcs(lattice.payload[path])]
        assert original[:, 0].tolist() == [0, 1, 2, 3, 4]
        assert log_probs[range(4), original[:4, 2]].sum() == approx(score, abs=1e-5)
    assert found == approx(expected, abs=1e-5)


def test_lm_scores_are_parted_from_acoustic_ones_and_the_beam_prunes():
    arcs = [(0, 1, 3, -3, [3]), (0, 1, 4, -5, [6]), (1, 2, -1, -1, [])]
    frames = frames_of(arcs, lm=np.array([-2, -0.5, -1], np.float32))
    lattice = word_lattice(frames, Tables(PIECES, WORDS), 1.0).lattice
    scores = {
        spans_of(lattice, path)[0][0]: (lattice.acoustic[path].sum(), lattice.lm[path].sum())
        for path in paths_of(lattice)
    }
    assert scores == {"A": (-1, -3), "NO": (-4.5, -1.5)}
    assert word_lattice(frames, Tables(PIECES, WORDS), 1.0, beam=1.9).lattice.words == ["", "A"]


@pytest.mark.parametrize("spread", [0, 0.1])
def test_flat_posteriors_are_pruned_with_a_note_and_keep_the_best_path(spread, caplog):
    log_probs = np.random.default_rng(1).normal(0, spread, (60, len(PIECES)))
    words = word_lattice(dense(log_probs), Tables(PIECES), 0.04)
    lattice = words.lattice
    best = np.append(0, np.full(lattice.num_nodes - 1, -np.inf))
    for source, target, score in zip(lattice.source, lattice.target, lattice.acoustic, strict=True):
        best[target] = max(best[target], best[source] + score)
    assert best[-1] == approx(log_probs.max(axis=1).sum(), abs=1e-4)
    assert len(lattice.label) <= 2 * 61 * k2_frames.MAX_WIDTH
    assert "lattice u is too big" in caplog.text


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (
            Tables(LETTERS, WORDS | {6: "ON"}),
            "do not spell its words (they start 'N O |' and 'ON')",
        ),
        (Tables(LETTERS | {3: "T", 5: "N"}, WORDS), "the token table is probably the wrong one"),
        (Tables(LETTERS, {0: "<eps>"}), "word id 6, which the word table lacks"),
        (Tables({0: "<blk>", 1: "|"}, WORDS), "token id 3, which the token table lacks"),
        (Tables(LETTERS), "give its word table"),
        (Tables(PHONES, WORDS), "phones and need the lexicon"),
        (Tables(PHONES, WORDS, {"A": [["AE"]]}), "'NO', which the lexicon lacks"),
        (Tables(PHONES, WORDS, {"NO": [["N", "OW1"]]}), "token 'OW1' the token table lacks"),
    ],
)
def test_a_wrong_table_is_named(tables, cause):
    with pytest.raises(InputError, match=f"^f: lattice u .*{re.escape(cause)}"):
        word_lattice(chain("N:NO O | $", LETTERS), tables, 0.04)


@pytest.mark.parametrize(
    ("arcs", "cause"),
    [
        ([], "is empty"),
        ([(0, 1, 2, 0, [])], "no path"),
        ([(0, 1, 2, 0, []), (2, 3, -1, 0, [])], "no path"),
        ([(0, 1, 2, np.nan, []), (1, 2, -1, 0, [])], "not a number"),
        ([(0, 0, 2, 0, []), (0, 1, -1, 0, [])], "cycle"),
        ([(0, 2**30, -1, 0, [])], "damaged"),
        ([(0, 1, 2, 0, []), (0, 2, 2, 0, []), (1, 2, 2, 0, []), (2, 3, -1, 0, [])], "each frame"),
    ],
)
def test_a_broken_lattice_is_named(arcs, cause):
    with pytest.raises(InputError, match=cause):
        word_lattice(frames_of(arcs), Tables(LETTERS), 0.04)


def test_a_duration_that_does_not_fit_suggests_the_frame_shift():
    lattice = word_lattice(chain("_ " * 100 + "$", LETTERS), Tables(LETTERS), 0.04).lattice
    check_duration(lattice, 4.1, 0.04, "")
    with pytest.raises(InputError, match=r"frame shift \(0.02 would fit\)"):
        check_duration(lattice, 2.0, 0.04, "")


def test_a_lexicon_may_have_variants_probabilities_and_disambiguation_symbols(tmp_path):
    path = tmp_path / "lexicon.txt"
    path.write_bytes(b"\xef\xbb\xbf;;; title\r\nNOT\t1.0 N AA T\r\n\r\nNOT(2)  N AA #1\r\n")
    assert read_lexicon(path) == {"NOT": LEXICON["NOT"]}
    path.write_text("A AE\nNOT\n")
    with pytest.raises(InputError, match=r"lexicon\.txt:2: a line of a lexicon"):
        read_lexicon(path)
