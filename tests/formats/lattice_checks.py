"""Shared by the tests of lattice formats: reading from a string, and every path by brute force."""

from pathlib import Path
from typing import NamedTuple

from rescoring.errors import InputError
from rescoring.formats.lattices import LatticeOptions, read_lattices
from rescoring.lattice import Lattice
from rescoring.spelling import is_spoken


class Route(NamedTuple):
    score: float
    spans: list[tuple]  # (word, start, end)


def read(folder: Path, text: str | bytes, name: str = "talk.lat", **options) -> list:
    """Options that hold a line break are the content of the file that they name."""
    for option, value in options.items():
        if isinstance(value, str) and "\n" in value:
            options[option] = folder / option
            options[option].write_text(value)
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return list(read_lattices(folder / name, LatticeOptions(**options)))


def lattice_of(folder: Path, text: str | bytes, name: str = "talk.lat", **options) -> Lattice:
    (lattice,) = read(folder, text, name, **options)
    assert isinstance(lattice, Lattice), lattice
    return lattice


def error_of(folder: Path, text: str | bytes, **options) -> str:
    (error,) = read(folder, text, **options)
    assert isinstance(error, InputError)
    assert "\n" not in str(error)
    return str(error).replace(f"{folder}/", "")


def routes(lattice: Lattice) -> dict[str, Route]:
    """Each word string's path, under the lattice's own weights. No two may share a string."""

    def onward(node: int) -> list[Route]:
        found = [Route(0.0, [])] if node == lattice.num_nodes - 1 else []
        for arc in (lattice.source == node).nonzero()[0]:
            word, target = lattice.words[lattice.label[arc]], lattice.target[arc]
            score = lattice.acoustic_scale * lattice.acoustic[arc] + lattice.lm[arc]
            score -= lattice.word_penalty * is_spoken(word)
            times = [] if lattice.times is None else lattice.times[[node, target]].tolist()
            span = [(word, *times)] if word else []
            found += [Route(score + rest.score, span + rest.spans) for rest in onward(target)]
        return found

    by_text = {" ".join(span[0] for span in route.spans): route for route in onward(0)}
    assert len(by_text) == len(onward(0))
    return by_text


def scores(lattice: Lattice) -> dict[str, float]:
    return {text: route.score for text, route in routes(lattice).items()}
