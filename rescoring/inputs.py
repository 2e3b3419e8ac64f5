"""What the Python calls accept: paths, objects and Lhotse sets, alone or in any iterable."""

from collections.abc import Iterable, Iterator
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
            yield from found or [
                InputError(f"{item}: the folder has no {', '.join(suffixes)} file")
            ]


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


def all_of(results: Iterable[T | InputError]) -> list[T]:
    """Raises the first error."""
    done = []
    for result in results:
        if isinstance(result, InputError):
            raise result
        done.append(result)
    return done
