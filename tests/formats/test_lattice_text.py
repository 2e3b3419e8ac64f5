import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rescoring.formats.lattice_text import distinct_fields, number


def scanned(text):
    return number(np.frombuffer(text.encode(), np.uint8), 0)


@settings(deadline=None)
@given(st.floats(-1e30, 1e30), st.sampled_from(["{!r}", "{:f}", "{:g}", "{:+.3E}"]))
def test_numbers_equal_pythons(value, form):
    text = form.format(value)
    assert scanned(text + ",") == (pytest.approx(float(text), rel=1e-14, abs=1e-300), len(text))


@pytest.mark.parametrize("text", ["Infinity", "-inf", "1e999", ".5", "5."])
def test_infinities_and_bare_points_are_numbers(text):
    assert scanned(text) == (float(text), len(text))


@pytest.mark.parametrize("text", ["", "-", ".", "nan", "1e+", "in", "x1"])
def test_other_text_is_nan(text):
    assert math.isnan(scanned(text)[0])


@settings(deadline=None)
@given(st.lists(st.text("ab", max_size=4).map(str.encode), min_size=1, max_size=40))
def test_distinct_fields_are_numbered_as_a_dict_would(fields):
    edges = np.cumsum([0, *map(len, fields)])
    distinct, numbers = distinct_fields(b"".join(fields), np.stack([edges[:-1], edges[1:]], 1))
    assert distinct == list(dict.fromkeys(fields))
    assert [distinct[index] for index in numbers] == fields
