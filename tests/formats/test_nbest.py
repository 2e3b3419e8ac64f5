import io
import json

import numpy as np
import pytest
from pytest import approx

from rescoring.formats.nbest import write_nbest
from rescoring.lattice import Hypothesis, Rescored
from rescoring.transcript import Word
from tests.formats.lattice_checks import error_of, lattice_of, read, routes, scores


def as_json(*hypotheses):
    return json.dumps({"recording": "r", "hypotheses": hypotheses}) + "\n"


def timed(*spans):
    words = [{"word": word, "start": start, "end": end} for word, start, end in spans]
    return {"words": words, "score": -1}


def test_a_table_gives_a_lattice_for_each_id(tmp_path):
    text = "id\tacoustic\tlm\twords\na\t-1\t-2\tgo on\nb -5 0 hi\na -3 -4\n"
    first, second = read(tmp_path, text)
    assert (first.id, scores(first), first.times) == ("a", {"go on": -3, "": -7}, None)
    assert (second.id, scores(second)) == ("b", {"hi": -5})


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ("u-1 u-2 v-7-1", ["u", "v-7"]),
        ("u-1 u-1 u-2", ["u-1", "u-2"]),
        ("19-198-0001 19-198-0002", ["19-198-0001", "19-198-0002"]),
    ],
)
def test_a_rank_is_told_from_a_number_in_the_id(tmp_path, keys, ids):
    lattices = read(tmp_path, "".join(f"{key} -1 -1 a\n" for key in keys.split()))
    assert [lattice.id for lattice in lattices] == ids


def test_a_bad_line_fails_its_own_list_only(tmp_path):
    error, lattice = read(tmp_path, "a -1 -2 x\na -1 y\nb -1 -2 z\n")
    assert "talk.lat:2: " in str(error)
    assert lattice.id == "b"


def test_json_scores_are_given_whole_or_in_parts(tmp_path):
    text = as_json(
        {"text": "a b", "acoustic": -1, "lm": -2},
        {"words": ["c"], "score": -5},
        {"words": ["d"], "score": -7, "lm": -3},
    )
    lattice = lattice_of(tmp_path, text)
    assert scores(lattice) == {"a b": -3, "c": -5, "d": -7}
    assert lattice.lm.sum() == -5


def test_json_word_times_keep_their_pauses(tmp_path):
    spans = [("a", 0.2, 0.5), ("b", 0.9, 1.0), ("c", 1.0, 1.4)]
    found = routes(lattice_of(tmp_path, as_json(timed(*spans), timed(("x", 0, 2), ("y", 1, 3)))))
    assert found["a b c"].spans == spans
    assert found["x y"].spans == [("x", 0, 1), ("y", 1, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_json({"text": "a", "score": 0})[:-9], "truncated"),
        (as_json({"text": "a"}), "'score' is missing"),
        (as_json(), "empty"),
        (as_json(3), "not an N-best list"),
        (as_json(timed(("a", 2, 1))), "runs from 2 to 1"),
        (as_json(timed(("a", 2, 3), ("b", 1, 2))), "starts before"),
    ],
)
def test_bad_json_is_named(tmp_path, text, message):
    assert message in error_of(tmp_path, text)


def test_a_written_list_reads_back_with_its_id_and_totals(tmp_path):
    arcs = np.zeros(0, np.int32)
    hypotheses = Hypothesis((Word("a"), Word("b")), arcs, -90, -11), Hypothesis((), arcs, -20, -12)
    stream = io.StringIO()
    write_nbest([Rescored(lattice_of(tmp_path, "u-1 0 0 a\nu-1 0 0\n"), hypotheses, 0.1)], stream)
    back = lattice_of(tmp_path, stream.getvalue())
    assert (back.id, scores(back)) == ("u-1", approx({"a b": -11, "": -12}))
