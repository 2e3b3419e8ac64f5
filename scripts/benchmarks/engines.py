"""How closely the two engines agree on real lattices. Run it where k2 is installed.

python -m scripts.benchmarks.engines exp/librispeech/lattices/test-clean LibriSpeech/test-clean
"""

import random
import sys
from pathlib import Path

import numpy as np

import rescoring
from rescoring.inputs import good, lattices_from

CLIPS = 100
MOST_ARCS_UNPRUNED = 2500  # an exact composition of a larger lattice takes gigabytes


def main(folder: Path, audio: Path) -> None:
    paths = sorted(folder.glob("*.slf.gz"))
    random.Random(0).shuffle(paths)
    model = rescoring.load_model()
    for prune in (False, True):
        lattices = []
        for lattice in good(lattices_from(paths)):
            if prune or len(lattice.label) <= MOST_ARCS_UNPRUNED:
                lattices.append(lattice)
            if len(lattices) == CLIPS:
                break
        ours, k2s = (
            rescoring.rescore(lattices, audio, model=model, engine=engine, prune=prune)
            for engine in ("embedded", "k2")
        )
        same = [(a, b) for a, b in zip(ours, k2s, strict=True) if a.text == b.text]
        posteriors = np.array(
            [
                [(word.boundary, word.confidence) for word in pair]
                for a, b in same
                for pair in zip(a.words, b.words, strict=True)
            ]
        )  # (word, engine, kind)
        boundary, confidence = np.abs(np.diff(posteriors, axis=1)).max(0)[0]
        print(
            f"pruning {'on' if prune else 'off'}: the same words and marks in {len(same)} of "
            f"{len(lattices)} clips; posteriors differ by at most {boundary:.4f} (boundary) and "
            f"{confidence:.4f} (word)"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
