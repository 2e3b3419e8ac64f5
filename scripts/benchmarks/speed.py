"""Time each feature on an idle machine, after both recipes have run.

python -m scripts.benchmarks.speed LibriSpeech books exp/librispeech exp/switchboard

Kaldi's programs are timed beside ours if they are on the PATH.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import parselmouth
import soundfile
import torch

import rescoring
from recipes.librispeech.books import read_books
from recipes.running import unlabelled
from rescoring.inputs import good, transcripts_from
from rescoring.lm import estimate
from rescoring.prosody.frames import extract

CLIPS = 200
EXAMPLE = Path(__file__).parents[2] / "examples" / "ferry"


def timed(name: str, work: Callable[[], object], amount: float = 0, unit: str = "") -> None:
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    print(
        f"{name}: {seconds:.2f} s" + (f", {amount / seconds:,.0f} {unit}" if unit else ""),
        flush=True,
    )


def command(name: str, *arguments: object) -> None:
    """Start-up included. The peak memory is the child's own, as it reports it."""
    code = (
        "import sys; from rescoring.cli import main; status = main(); "
        "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line)); "
        "sys.exit(status)"
    )
    started = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", code, *map(str, arguments), "-q"], text=True
    )
    gigabytes = int(printed.split()[-2]) / 2**20
    print(f"{name}: {time.perf_counter() - started:.2f} s, {gigabytes:.2f} GB", flush=True)


def huge_lattice(path: Path, words: list[str], nodes: int = 50_000, fan: int = 100) -> None:
    """Five million random links over 500 s."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(f"VERSION=1.0\nN={nodes + 1} L={nodes * fan}\n")
        file.writelines(f"I={node} t={node / 100:.2f}\n" for node in range(nodes + 1))
        for node in range(nodes):
            ends = np.minimum(node + np.append(1, rng.integers(10, 60, fan - 1)), nodes)
            links = zip(
                ends.tolist(), rng.choice(len(words), fan), rng.normal(0, 5, fan), strict=True
            )
            file.writelines(
                f"J={node * fan + n} S={node} E={end} W={words[word]} "
                f"a={noise - end + node:.1f} l=-8\n"
                for n, (end, word, noise) in enumerate(links)
            )


def features(clips: list[Path], seconds: float, scratch: Path) -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    unit = "times real time on one core"
    timed("features, ours", lambda: extract(clips), seconds, unit)
    torch.set_num_threads(threads)
    few = clips[: CLIPS // 4]
    part = sum(soundfile.info(clip).duration for clip in few)
    if hasattr(os, "sched_setaffinity"):  # Praat takes every core
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        timed(
            "pitch, Praat",
            lambda: [parselmouth.Sound(str(c)).to_pitch(0.01) for c in few],
            part,
            unit,
        )
        os.sched_setaffinity(0, cores)
    if shutil.which("compute-kaldi-pitch-feats"):
        for clip in clips:
            soundfile.write(scratch / f"{clip.stem}.wav", *soundfile.read(clip))
        (scratch / "wav.scp").write_text(
            "".join(f"{c.stem} {scratch / c.stem}.wav\n" for c in clips)
        )
        kaldi = [
            "compute-kaldi-pitch-feats",
            f"scp:{scratch / 'wav.scp'}",
            f"ark:{scratch / 'pitch'}",
        ]
        timed(
            "pitch, Kaldi, from WAV",
            lambda: subprocess.run(kaldi, capture_output=True, check=True),
            seconds,
            unit,
        )


def main(corpus: Path, books: Path, librispeech: Path, switchboard: Path, scratch: Path) -> None:
    audio, out = corpus / "test-clean", scratch / "out.jsonl"
    clips = random.Random(0).sample(sorted(audio.rglob("*.flac")), CLIPS)
    lattices = [librispeech / "lattices" / "test-clean" / f"{clip.stem}.slf.gz" for clip in clips]
    seconds = sum(soundfile.info(clip).duration for clip in clips)
    print(f"{CLIPS} clips, {seconds:.0f} s of audio")
    model = rescoring.load_model()
    rescoring.rescore(lattices[:2], audio, model=model)
    timed(
        "rescore, Python",
        lambda: rescoring.rescore(lattices, audio, model=model),
        seconds,
        "times real time",
    )
    command("rescore, command", "rescore", *lattices, "--audio", audio, "-o", out)
    command(
        "rescore, command, 2 jobs", "rescore", *lattices, "--audio", audio, "-o", out, "--jobs", 2
    )
    command(
        "rescore, the example",
        "rescore",
        EXAMPLE.with_suffix(".slf.gz"),
        "--audio",
        EXAMPLE.with_suffix(".flac"),
    )
    huge_lattice(scratch / "huge.slf", list(model.plain_lm.lm.words[4:20_000]))
    command("rescore, 5M arcs", "rescore", scratch / "huge.slf", "-o", out)
    features(clips, seconds, scratch)

    calls = [
        unlabelled(call)
        for call in good(transcripts_from(switchboard / "manifests" / "test.jsonl.gz"))
    ]
    talk, words = (
        rescoring.load_model(switchboard / "model"),
        sum(len(call.words) for call in calls),
    )
    rescoring.annotate(calls[:1], model=talk)
    for system in ("lm+prosody", "best"):
        timed(
            f"annotate, {system}",
            lambda s=system: rescoring.annotate(calls, model=talk, system=s),
            words,
            "words a second",
        )
    rescoring.write(calls, scratch / "calls.ctm")
    command(
        f"annotate, command, {words} words",
        "annotate",
        scratch / "calls.ctm",
        "--model",
        talk.folder,
        "-o",
        out,
    )
    spoken = [word.word for call in calls for word in call.words]
    for count in (10, 10_000, 100_000):
        lines = (f"talk A {0.36 * n:.2f} 0.3 {spoken[n % len(spoken)]}\n" for n in range(count))
        (scratch / "talk.ctm").write_text("".join(lines))
        command(
            f"annotate, one recording of {count} words", "annotate", scratch / "talk.ctm", "-o", out
        )

    tokens = " ".join(read_books(books)).split()
    tokens += tokens[::-1][: 10_000_000 - len(tokens)]  # backwards, so that its n-grams are new
    timed(
        f"a 4-gram of {len(tokens)} words",
        lambda: estimate(tokens[n : n + 20] for n in range(0, len(tokens), 20)),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*map(Path, sys.argv[1:]), Path(folder))
