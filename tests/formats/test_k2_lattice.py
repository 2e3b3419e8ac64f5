import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytest import approx

from rescoring.errors import InputError
from rescoring.formats.k2_lattice import packed_arcs, write_k2
from rescoring.formats.lattices import LatticeOptions, read_lattices
from rescoring.lattice import Rescored
from tests.formats.k2_checks import PIECES, WORDS, chain, frames_of, paths_of, spans_of

TWO_WORDS = [(0, 1, 3, -3, [3]), (0, 1, 4, -5, [6]), (1, 2, 0, -1, [0]), (2, 3, -1, 0, [-1])]
SCORES = {"A": -4, "NO": -6}


@pytest.fixture
def options(tmp_path):
    for name, table in ("words", WORDS), ("tokens", PIECES):
        (tmp_path / name).write_text("".join(f"{s} {n}\n" for n, s in table.items()), "utf-8")
    return LatticeOptions(words=tmp_path / "words", tokens=tmp_path / "tokens")


def read(saved, options):
    path = options.tokens.with_name("talk.pt")
    torch.save(saved, path)
    return list(read_lattices(path, options))


def saved(frames, **attributes):
    arcs, labels = torch.from_numpy(frames.arcs), torch.from_numpy(frames.word)
    return {"arcs": arcs, "aux_labels": labels} | attributes


def scores(lattice):
    total = lattice.acoustic_scale * lattice.acoustic + lattice.lm
    return {spans_of(lattice, path)[0][0]: total[path].sum() for path in paths_of(lattice)}


class RaggedTensor:
    """Pickled as k2's is."""

    __module__ = "_k2.ragged"

    def __getstate__(self):
        return torch.tensor([0, 0, 2, 2]).int(), "row_ids1", torch.tensor([3, 6]).int()


def test_one_fsa_is_named_after_its_file(options):
    (lattice,) = read(saved(frames_of(TWO_WORDS)), options)
    assert (lattice.id, lattice.dialect, scores(lattice)) == ("talk", "k2", SCORES)
    assert lattice.times[-1] == 0.08 and "frame shift 0.04 s" in lattice.assumptions


def test_the_option_overrides_a_saved_frame_shift(options):
    content = saved(frames_of(TWO_WORDS), frame_shift=0.02)
    assert read(content, options)[0].times[-1] == 0.04
    assert read(content, replace(options, frame_shift=0.03))[0].times[-1] == 0.06


def test_ragged_labels_are_read_without_k2(options, monkeypatch):
    ragged = SimpleNamespace(RaggedTensor=RaggedTensor)
    monkeypatch.setitem(sys.modules, "_k2", SimpleNamespace(ragged=ragged))
    monkeypatch.setitem(sys.modules, "_k2.ragged", ragged)
    (lattice,) = read(saved(chain("▁A ▁NO $", PIECES), aux_labels=RaggedTensor()), options)
    assert spans_of(lattice, next(paths_of(lattice))) == [("A", 0, 0.04), ("NO", 0.04, 0.08)]


def test_an_empty_lattice_fails_alone(options):
    arcs = chain("▁A $", PIECES).arcs
    content = {"arcs": packed_arcs([arcs, arcs[:0], arcs]), "utterance_ids": ["x", "y", "z"]}
    first, error, last = read(content, options)
    assert (first.id, last.id) == ("x", "z") and "lattice y is empty" in str(error)


def test_loading_runs_no_code(options, tmp_path):
    class Mkdir:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (error,) = read(saved(frames_of(TWO_WORDS), extra=Mkdir()), options)
    assert "could run code" in str(error) and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"arcs": None}, "holds no lattice"),
        ({"arcs": torch.tensor([9, 0, 0])}, "not those of an Fsa"),
        ({"arcs": torch.tensor([1, 0, 0, 2, 0, 5, 0, 1, -1, 0])}, "damaged"),
        ({"lm_scores": torch.zeros(3)}, "lm_scores do not match"),
        ({"aux_labels": "words"}, "aux_labels do not match"),
        ({"utterance_ids": ["a", "b"]}, "1 lattices but 2 utterance_ids"),
        ({"frame_shift": 40}, "in seconds"),
    ],
)
def test_a_malformed_file_is_named(options, change, cause):
    (error,) = read(saved(frames_of(TWO_WORDS), **change), options)
    assert isinstance(error, InputError) and "talk.pt: " in str(error) and cause in str(error)


def test_a_truncated_file_and_a_missing_table_are_named(options, tmp_path):
    read(saved(frames_of(TWO_WORDS)), options)
    path = tmp_path / "talk.pt"
    assert "--tokens" in str(next(read_lattices(path)))
    path.write_bytes(path.read_bytes()[:-30])
    assert "truncated" in str(next(read_lattices(path, options)))


def test_a_segment_of_another_length_names_the_frame_shift(options, tmp_path):
    (tmp_path / "segments").write_text("talk call 10 12\n")
    content = saved(chain("▁A:A" + " _:<eps>" * 99 + " $:<eps>", PIECES))
    options = replace(options, segments=tmp_path / "segments")
    assert "frame shift (0.02 would fit)" in str(read(content, options)[0])
    assert read(content, replace(options, frame_shift=0.02))[0].segment.start == 10


def written(options, symbols):
    (lattice,) = read(saved(frames_of(TWO_WORDS), lm_scores=torch.full([4], -1.0)), options)
    new = replace(lattice, acoustic_scale=0.5, word_penalty=0.25)
    path = options.tokens.with_name("out.pt")
    write_k2([Rescored(lattice, (), 0.5, new)] * 2, path, symbols)
    return path


WRITTEN_SCORES = {"A": 0.5 * -1 - 3 - 0.25, "NO": 0.5 * -3 - 3 - 0.25}


@pytest.mark.parametrize("symbols", [None, WORDS])
def test_written_lattices_are_read_back(options, symbols):
    _, lattice = read_lattices(written(options, symbols), options)
    assert scores(lattice) == approx(WRITTEN_SCORES)
    assert spans_of(lattice, next(paths_of(lattice))) == [("A", 0, 0.04)]


@pytest.mark.k2
def test_k2_loads_written_lattices(options):
    k2 = pytest.importorskip("k2")
    fsas = k2.Fsa.from_dict(torch.load(written(options, WORDS)))
    best = k2.shortest_path(fsas, True)
    assert [label for label in best.aux_labels.tolist() if label > 0] == [3, 3]
    assert fsas.get_tot_scores(True, True).tolist() == approx(
        [np.logaddexp(*WRITTEN_SCORES.values())] * 2
    )


@pytest.mark.k2
def test_what_k2_saves_is_read(options):
    k2 = pytest.importorskip("k2")
    fsa = k2.Fsa(torch.from_numpy(frames_of(TWO_WORDS).arcs), k2.RaggedTensor([[3], [6], [], []]))
    fsas = k2.create_fsa_vec([fsa, fsa])
    fsas.labels_sym = k2.SymbolTable.from_file(options.tokens)
    assert [scores(lattice) for lattice in read(fsas.as_dict(), options)] == [SCORES] * 2
