from dataclasses import replace

import numba
import numpy as np
import pytest
import safetensors.numpy

from rescoring.errors import InputError
from rescoring.lm import NgramLM, estimate, prune, storage
from rescoring.lm.compact import STEP

NAMES = ["lm.safetensors", "lm.safetensors.xz"]


@pytest.fixture(scope="module")
def lm(make_text):
    # Over 255 words follow <s>, so the compact form needs its escape for large numbers.
    rare = [[f"r{index}"] for index in range(600)]
    return estimate([*make_text(500), *rare, ["naïve", "two\nlines", "r599"]], 4)


def test_the_plain_form_is_lossless_safetensors(lm, tmp_path):
    lm.save(tmp_path / "lm")
    back = NgramLM.load(tmp_path / "lm")
    assert (back.words, back.counts) == (lm.words, lm.counts)
    np.testing.assert_equal(tuple(back.grammar), tuple(lm.grammar))
    np.testing.assert_array_equal(back.occurrences, lm.occurrences)
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "lm")["score"], lm.grammar.score)


@pytest.mark.parametrize("size", [0, 800, 10**6])
def test_the_compact_form_only_rounds_scores(lm, tmp_path, size):
    lm = prune(lm, lm.counts[0] + size)
    lm.save(tmp_path / "lm.xz")
    back = NgramLM.load(tmp_path / "lm.xz")
    assert (back.words, back.counts) == (lm.words, lm.counts)
    for loaded, saved in zip(back.grammar, lm.grammar, strict=True):
        np.testing.assert_allclose(loaded, saved, rtol=0, atol=STEP / 2 + 1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_loaded_grammars_need_no_second_compilation(lm, tmp_path, name):
    lm.save(tmp_path / name)
    grammar = NgramLM.load(tmp_path / name).grammar
    integers, floats = numba.int32[::1], numba.float32[::1]
    expected = numba.int64, integers, integers, floats, integers, integers, floats
    assert numba.typeof(grammar).types == numba.typeof(lm.grammar).types == expected
    assert all(array.flags.aligned for array in grammar[1:])


@pytest.mark.parametrize("name", NAMES)
def test_damage_anywhere_is_refused(tmp_path, name):
    path = tmp_path / name
    estimate([["a", "b"]], 3).save(path)
    data = path.read_bytes()
    for at in range(0, len(data), 3):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x44]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=name):
                NgramLM.load(path)


@pytest.mark.parametrize("table", ["first_arc", "label", "next_state", "backoff_state"])
def test_links_that_lead_outside_are_refused(lm, tmp_path, table):
    broken = getattr(lm.grammar, table).copy()
    broken[2] = 10**8
    replace(lm, grammar=lm.grammar._replace(**{table: broken})).save(tmp_path / "lm")
    with pytest.raises(InputError, match="damaged"):
        NgramLM.load(tmp_path / "lm")


@pytest.mark.parametrize("name", NAMES)
def test_a_newer_format_asks_for_an_upgrade(lm, tmp_path, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", storage.VERSION + 1)
        lm.save(tmp_path / name)
    with pytest.raises(InputError, match="upgrade"):
        NgramLM.load(tmp_path / name)


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        NgramLM.load(tmp_path / name)
