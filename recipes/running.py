"""What all recipes share: their command line, and results that a second run need not redo."""

import hashlib
import json
import logging
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rescoring.errors import InputError
from rescoring.model import write_json
from rescoring.transcript import Sentence, Transcript, Word

Results = dict[str, Any]


def parser_for(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--corpus", type=Path, required=True, metavar="DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--device", default="cpu")
    return parser


def run(recipe: Callable[[Namespace], Results], options: Namespace) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    try:
        results = recipe(options)
    except InputError as error:
        sys.exit(str(error))
    write_json(options.out / "results.json", results)
    print("\n".join(_lines(results)))


def _lines(results: Results, indent: str = "") -> Iterable[str]:
    """A figure with an interval takes one line, in percent."""
    for name, value in results.items():
        if not isinstance(value, dict):
            yield f"{indent}{name}: {value}"
        elif "interval" in value:
            figure = value.get("value", value.get("error"))
            shown = "none" if figure is None else f"{100 * figure:.2f}"
            if interval := value["interval"]:
                shown += f" ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
            yield f"{indent}{name}: {shown}"
        else:
            yield f"{indent}{name}"
            yield from _lines(value, indent + "  ")


def remembered(path: Path, inputs: Sequence[Path], compute: Callable[[], Any]) -> Any:
    """The stored result of `compute`, if the files in and below `inputs` were the same."""
    digest = hashlib.sha256()
    for given in inputs:
        for file in sorted(given.rglob("*")) if given.is_dir() else [given]:
            if file.is_file():
                digest.update(file.name.encode() + file.read_bytes())
    if path.exists() and (stored := json.loads(path.read_bytes()))["key"] == digest.hexdigest():
        return stored["value"]
    write_json(path, {"key": digest.hexdigest(), "value": compute()})
    return json.loads(path.read_bytes())["value"]


def unlabelled(
    transcript: Transcript, keep: Callable[[Word], Word] = lambda w: Word(*w[:3])
) -> Transcript:
    """Each speaker's words as one run, with no labels and no segment edges."""
    runs: dict[tuple[str | None, int | None], list[Word]] = {}
    for sentence in transcript.sentences:
        runs.setdefault((sentence.speaker, sentence.channel), []).extend(map(keep, sentence.words))
    sentences = (
        Sentence(tuple(words), who, channel=channel) for (who, channel), words in runs.items()
    )
    return replace(transcript, sentences=tuple(sentences))
