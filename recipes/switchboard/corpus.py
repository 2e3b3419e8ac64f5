"""Lhotse manifests from swda, ms98 and, where they are at hand, a recognizer's output and audio.

A supervision is a sentence. Its `custom` fields:

    act           one of the 42 SWBD-DAMSL tags
    disfluency    null, "filler" or "edited" for each word; absent if the call has no such markup
    transcribed   swda's own words, case and marks
    ms98_only     the indices of the words that swda lacks, and that no annotator thus saw
    alternatives  in `*_recognized` alone: the hypotheses, each with `text` and maybe `confidence`

The `?` that ends a `text` may come from the act, so a model of acts must not read it.
"""

import gzip
import hashlib
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from recipes.switchboard import calls
from recipes.switchboard.splits import split_calls
from rescoring.errors import InputError
from rescoring.files import replacing

_VERSION = 2  # raise it whenever the same corpus would give other manifests
_RECOGNIZED = {"dev": "dev_recognized", "test": "test_recognized"}

Files = dict[str, dict[str, Path]]  # by call number, then by side ("" for a whole call)


@dataclass(frozen=True)
class _Sources:
    swda: Files
    ms98: Files
    recognized: Files
    audio: Files | None


def prepare(corpus: Path, out: Path, audio: Path | None = None) -> dict[str, Path]:
    """Write the manifests under `out`, unless they are there from the same input; give their paths.

    They are `train`, `dev`, `test`, `acts_dev`, `acts_test` and, if the corpus has a recognizer's
    output, `dev_recognized` and `test_recognized`. They hold supervisions, or with `audio` a cut
    for each call. `skipped.json` says which calls were left out and why; `counts.json` what is in.
    """
    sources = _find_sources(corpus, audio)
    splits = split_calls(corpus / "splits", sources.swda.keys() | sources.ms98.keys())
    names = [*splits, *(_RECOGNIZED.values() if sources.recognized else ())]
    manifests = {name: out / f"{name}.jsonl.gz" for name in names}
    stamp, skipped = out / "fingerprint.json", out / "skipped.json"
    fingerprint = _fingerprint(sources, splits, out)
    complete = all(path.exists() for path in (*manifests.values(), skipped))
    if not complete or _load(stamp) != fingerprint or (problems := _load(skipped)) is None:
        try:
            stamp.unlink(missing_ok=True)
            problems, counts = _write_manifests(sources, splits, manifests)
            _save(skipped, problems)
            _save(out / "counts.json", counts)
            _save(stamp, fingerprint)
        except OSError as error:
            raise InputError(f"{out}: cannot be written: {error.strerror}") from None
    for problem in problems:
        print("skipped {call} in {manifest}: {reason}".format_map(problem), file=sys.stderr)
    return manifests


def _find_sources(corpus: Path, audio: Path | None) -> _Sources:
    sources = _Sources(
        _find(corpus / "swda", r"sw_\d+_(\d{4})()\.utt\.csv"),
        _find(corpus / "ms98", r"sw(\d{4})([ab])-ms98-a-penn\.text"),
        _find(corpus / "recognized", r"sw0(\d{4})_([lr])\.json\.txt"),
        None if audio is None else _find(audio, r"sw0(\d{4})()\.sph"),
    )
    for found, folder, example in (
        (sources.swda, corpus / "swda", "sw_0001_4325.utt.csv"),
        (sources.ms98, corpus / "ms98", "sw4325A-ms98-a-penn.text"),
        (sources.audio, audio, "sw04325.sph"),
    ):
        if found is not None and not found:
            raise InputError(f"{folder}: no file like {example} is below it; unpack them there")
    return sources


def _find(folder: Path, name_pattern: str) -> Files:
    files: Files = {}
    for path in sorted(folder.rglob("*")):
        if match := re.fullmatch(name_pattern, path.name.lower()):
            files.setdefault(match[1], {})[match[2]] = path
    return files


def _paths(files: Files, call: str, kind: str, sides: Iterable[str] = ("",)) -> list[Path]:
    for side in sides:
        if side not in files.get(call, ()):
            raise InputError(f"there is no {kind} file" + (side and f" for side {side.upper()}"))
    return [files[call][side] for side in sides]


def _write_manifests(
    sources: _Sources, splits: dict[str, list[str]], manifests: dict[str, Path]
) -> tuple[list[dict[str, str]], dict[str, Counter[str]]]:
    """Returns the calls that were skipped, and each manifest's counts."""
    problems = []
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with ExitStack() as stack:
        streams = {name: stack.enter_context(_writing(path)) for name, path in manifests.items()}

        def add(name: str, call: str, supervisions: list[calls.Supervision]) -> None:
            entries = supervisions
            if sources.audio is not None:
                (audio,) = _paths(sources.audio, call, "audio")
                entries = [
                    calls.as_cut(call, audio, supervisions, manifests[name].parent / "audio")
                ]
            streams[name].write("".join(json.dumps(entry) + "\n" for entry in entries))
            words = sum(len(supervision["text"].split()) for supervision in supervisions)
            counts[name].update(calls=1, sentences=len(supervisions), words=words)

        for split, members in splits.items():
            for call in members:
                pending = [name for name in (split, _RECOGNIZED.get(split)) if name in manifests]
                try:
                    seen: Counter[str] = Counter()
                    reference = _reference(sources, split, call, seen)
                    add(split, call, reference)
                    counts[pending.pop(0)].update(seen)
                    for name in pending:
                        sides = _paths(sources.recognized, call, "recognized", "lr")
                        add(name, call, calls.recognized_call(call, sides, reference))
                except InputError as error:
                    problems += [
                        {"call": f"sw{call}", "manifest": name, "reason": str(error)}
                        for name in pending
                    ]
    return problems, counts


def _reference(
    sources: _Sources, split: str, call: str, counts: Counter[str]
) -> list[calls.Supervision]:
    (swda,) = _paths(sources.swda, call, "swda")
    for_acts = split.startswith("acts_")
    if for_acts or (split == "train" and call not in sources.ms98):
        counts["calls_without_times"] += 1
        return calls.untimed_call(call, swda, counts, as_transcribed=for_acts)
    return calls.timed_call(call, swda, _paths(sources.ms98, call, "ms98", "ab"), counts)


def _fingerprint(sources: _Sources, splits: dict[str, list[str]], out: Path) -> str:
    """A digest of the recipe's version, the splits, and each input file's place, size and time."""
    files = [
        (str(path.resolve()), path.exists() and (path.stat().st_size, path.stat().st_mtime_ns))
        for found in (sources.swda, sources.ms98, sources.recognized, sources.audio or {})
        for sides in found.values()
        for path in sides.values()
    ]
    links = sources.audio and str(out.resolve())  # cuts name their audio by its link under `out`
    return hashlib.sha256(json.dumps([_VERSION, splits, files, links]).encode()).hexdigest()


@contextmanager
def _writing(path: Path) -> Iterator[TextIO]:
    with (
        replacing(path) as partial,
        gzip.open(partial, "wt", compresslevel=2, encoding="utf-8") as stream,
    ):
        yield stream


def _save(path: Path, content: object) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n")


def _load(path: Path) -> Any:
    """None if it is absent or damaged, so that the work is done again."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
