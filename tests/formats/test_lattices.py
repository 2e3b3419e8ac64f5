import gzip
import io
import random
import sys
from pathlib import Path

import pytest

from rescoring.errors import InputError
from rescoring.formats import lattices
from rescoring.formats.lattices import read_lattices
from rescoring.lattice import Lattice
from tests.formats.lattice_checks import error_of, lattice_of, read, routes

SAMPLES = {
    "htk": "VERSION=1.0\nN=2 L=2\nI=0 t=0\nI=1 t=1\nJ=0 S=0 E=1 W=a l=-1\nJ=1 S=0 E=1 W=é l=-2\n",
    "kaldi": "u \n0 1 a 1,0,1_1\n0 1 é 2,0,1_1\n1\n\n",
    "nbest": "u 0 -1 a\nu 0 -2 é\n",
}
SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "comment": lambda text: "# my lattice\n\n" + text,
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("change", SAVED_AS)
@pytest.mark.parametrize("dialect", SAMPLES)
def test_the_content_tells_the_format_however_it_was_saved(tmp_path, dialect, change):
    lattice = lattice_of(tmp_path, SAVED_AS[change](SAMPLES[dialect]))
    assert lattice.dialect == dialect
    assert {text: route.score for text, route in routes(lattice).items()} == {"a": -1, "é": -2}


@pytest.mark.parametrize("dialect", SAMPLES)
def test_the_edges_of_chunks_do_not_matter(tmp_path, monkeypatch, dialect):
    whole = [(one.origin, routes(one)) for one in read(tmp_path, SAMPLES[dialect])]
    monkeypatch.setattr(lattices, "_CHUNK_BYTES", 3)
    assert [(one.origin, routes(one)) for one in read(tmp_path, SAMPLES[dialect])] == whole


def test_an_archive_on_standard_input_is_streamed(monkeypatch):
    source = io.BytesIO(SAMPLES["kaldi"].encode() * 200_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(source)))
    assert next(read_lattices(Path("-"))).id == "u"
    assert source.tell() < len(source.getvalue()) / 2


def test_lattices_before_a_cut_in_the_gzip_data_are_read(tmp_path):
    text = "".join(SAMPLES["kaldi"].replace("u", f"u{n}") for n in range(100))
    *good, error = read(tmp_path, gzip.compress(text.encode())[:-30])
    assert len(good) > 50
    assert all(isinstance(lattice, Lattice) for lattice in good)
    assert "truncated" in str(error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b" \n# nothing\n", "empty"),
        (b"utt \xd6\xfd\xb2\x7e\x06\0\0\0vector", "lattice-copy ark:talk.lat ark,t:"),
        (SAMPLES["htk"].encode("utf-16"), "UTF-8"),
        (SAMPLES["htk"].encode("latin-1"), "UTF-8"),
        (SAMPLES["kaldi"].replace("\n", "\r"), "bare CR"),
        (b'{\n  "recording": "a"\n}\n', "one to a line"),
        (b"call 1 0.5 0.2 hello\n", "use annotate"),
    ],
)
def test_other_content_is_named(tmp_path, content, message):
    assert message in error_of(tmp_path, content)


def test_a_missing_file_is_yielded_as_an_error(tmp_path):
    (error,) = read_lattices(tmp_path / "absent.slf")
    assert "absent.slf: cannot be read" in str(error)


def test_a_frame_shift_in_milliseconds_is_refused(tmp_path):
    assert "in seconds" in error_of(tmp_path, SAMPLES["kaldi"], frame_shift=30)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dialect", SAMPLES)
def test_random_damage_gives_lattices_or_errors_that_name_the_file(tmp_path, dialect):
    rng = random.Random(0)
    for _ in range(400):
        data = bytearray(SAMPLES[dialect].encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 3)] = rng.choices(b" \n\r=,_-.019eIJ'\\#\xff", k=2)
        outcomes = read(tmp_path, bytes(data))
        assert outcomes, data
        for outcome in outcomes:
            place = str(outcome) if isinstance(outcome, InputError) else outcome.origin
            assert place.startswith(str(tmp_path))
