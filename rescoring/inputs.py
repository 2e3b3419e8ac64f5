"""What the Python calls accept: paths, objects and Lhotse sets, alone or in any iterable."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from rescoring.errors import InputError
from rescoring.files import format_suffix
from rescoring.formats.lattices import LatticeOptions, read_lattices
from rescoring.formats.manifests import from_lhotse
from rescoring.formats.transcripts import read_transcripts
from rescoring.lattice import Lattice
from rescoring.transcript import Transcript

T = TypeVar("T")
U = TypeVar("U")
OnError = Callable[[InputError], object] | None
TranscriptInput = str | Path | Transcript | Iterable[Any]
LatticeInput = str | Path | Lattice | Iterable[str | Path | Lattice | InputError]

_LATTICE_SUFFIXES = (".slf", ".lat", ".lats", ".ark", ".htk", ".nbest", ".pt")
_TRANSCRIPT_SUFFIXES = (".ctm", ".jsonl", ".json", ".trn")


def _listed(inputs: Any, suffixes: tuple[str, ...]) -> Iterator[Any]:
    """One item or many; a folder stands for its files with these suffixes."""
    for item in (
        inputs if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    ):
        if not isinstance(item, str | Path):
            yield item
        elif not Path(item).is_dir():
            yield Path(item)
        else:
            visible = sorted(Path(item).glob("[!.]*"))
            found = [path for path in visible if format_suffix(path) in suffixes]
            yield from found
            if not found:
                yield InputError(f"{item}: the folder has no {', '.join(suffixes)} file")


def lattices_from(
    inputs: LatticeInput, options: LatticeOptions | None = None
) -> Iterator[Lattice | InputError]:
    for item in _listed(inputs, _LATTICE_SUFFIXES):
        yield from (
            read_lattices(item, options or LatticeOptions()) if isinstance(item, Path) else [item]
        )


def transcripts_from(inputs: TranscriptInput) -> Iterator[Transcript | InputError]:
    items = _listed(inputs, _TRANSCRIPT_SUFFIXES)
    for ours, run in groupby(items, lambda item: isinstance(item, Path | Transcript | InputError)):
        if not ours:
            yield from from_lhotse(run)
            continue
        for item in run:
            yield from read_transcripts(item) if isinstance(item, Path) else [item]


def input_files(paths: Iterable[Path]) -> list[Path]:
    """The files that these paths may stand for."""
    listed = _listed(paths, _LATTICE_SUFFIXES + _TRANSCRIPT_SUFFIXES)
    return [path for path in listed if isinstance(path, Path) and path.is_file()]


def good(results: Iterable[T | InputError], on_error: OnError = None) -> Iterator[T]:
    """Each error goes to `on_error`, or else is raised."""
    for result in results:
        if not isinstance(result, InputError):
            yield result
        elif on_error is None:
            raise result
        else:
            on_error(result)


def or_error(function: Callable[[T], U]) -> Callable[[T | InputError], U | InputError]:
    """The function as one step of a batch, in which a bad input is replaced by its error."""

    def step(item: T | InputError) -> U | InputError:
        try:
            return item if isinstance(item, InputError) else function(item)
        except InputError as error:
            return error

    return step
