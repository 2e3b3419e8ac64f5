"""Step 2: decode wav2vec2's posteriors with k2, and rescore the lattices. Needs k2.

Writes `<out>/<part>.trn`, the first pass's words, and prints the rescored, punctuated text.
"""

import argparse
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import k2
import numpy as np
import torch
from graph import compile_hlg
from lhotse import Recording

from recipes.librispeech.books import read_books
from rescoring.audio import find_audio
from rescoring.errors import InputError
from rescoring.files import replacing
from rescoring.formats.kaldi_data import read_symbols
from rescoring.formats.trn import write_trn
from rescoring.icefall import transcribe
from rescoring.lm import NgramLM, estimate, prune, read_arpa
from rescoring.transcript import Sentence, Transcript, Word

FRAME_SHIFT = 0.02
BATCH_SIZE = 10
MAX_NGRAMS = 1_000_000
SEARCH_BEAM, OUTPUT_BEAM, MIN_ACTIVE, MAX_ACTIVE = 25, 12, 100, 3000


def passages(folder: Path) -> Iterator[list[str]]:
    """Two sentences each, since a clip often runs over a full stop."""
    if not (books := read_books(folder)):
        raise InputError(f"{folder}: there is no .txt file in this folder")
    for book in books:
        for passage in re.findall(r"(?:[^.?]+[.?]?){1,2}", book.upper()):
            yield re.findall(r"[\w']+", passage)


def language_model(path: Path) -> NgramLM:
    lm = estimate(passages(path), order=3) if path.is_dir() else read_arpa(path)
    return prune(lm, MAX_NGRAMS) if sum(lm.counts) > MAX_NGRAMS else lm


def decoding_graph(lm_path: Path | None, tokens: dict[int, str], out: Path) -> k2.Fsa:
    """It is compiled if there is an LM, and kept in `out` with its tables for later runs."""
    if lm_path is None:
        if not (out / "HLG.pt").exists():
            raise InputError(f"{out}: there is no graph here yet; give --lm")
        saved = torch.load(out / "HLG.pt", weights_only=True)
        saved["aux_labels"] = k2.RaggedTensor(
            k2.ragged.create_ragged_shape2(saved.pop("word_splits")), saved["aux_labels"]
        )
        return k2.Fsa.from_dict(saved)
    lm = language_model(lm_path)
    hlg = compile_hlg(lm, {token: number for number, token in tokens.items()})
    for name, symbols in ("words.txt", enumerate(lm.words)), ("tokens.txt", tokens.items()):
        with replacing(out / name) as partial:
            partial.write_text("".join(f"{text} {number}\n" for number, text in symbols), "utf-8")
    # Tensors alone, so that loading the graph need not unpickle k2's classes.
    plain = {"aux_labels": hlg.aux_labels.values, "word_splits": hlg.aux_labels.shape.row_splits(1)}
    with replacing(out / "HLG.pt") as partial, partial.open("wb") as file:
        torch.save(hlg.as_dict() | plain, file)
    return hlg


def decode(hlg: k2.Fsa, posteriors: list[np.ndarray], lm_scale: float) -> k2.Fsa:
    """The longest clip comes first. The acoustic scores are divided by `lm_scale`, so that
    `lm_scores` stay log probabilities."""
    scores = [torch.from_numpy(clip).float() / lm_scale for clip in posteriors]
    segments = torch.tensor([[row, 0, len(clip)] for row, clip in enumerate(scores)]).int()
    padded = torch.nn.utils.rnn.pad_sequence(scores, batch_first=True).to(hlg.device)
    return k2.intersect_dense_pruned(
        hlg, k2.DenseFsaVec(padded, segments), SEARCH_BEAM, OUTPUT_BEAM, MIN_ACTIVE, MAX_ACTIVE
    )


def first_pass(lattice: k2.Fsa, ids: list[str], words: dict[int, str]) -> Iterator[Transcript]:
    best = k2.shortest_path(lattice, use_double_scores=True)
    shape = best.arcs.shape().compose(best.aux_labels.shape)  # [clip][state][arc][word]
    paths = k2.RaggedTensor(shape.remove_axis(1).remove_axis(1), best.aux_labels.values)
    for clip, labels in zip(ids, paths.tolist(), strict=True):
        yield Transcript(clip, (Sentence(tuple(Word(words[n]) for n in labels if n > 0)),))


def save_trn(transcripts: list[Transcript], path: Path) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        write_trn(transcripts, stream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posteriors", type=Path, help="the folder that posteriors.py wrote")
    parser.add_argument("out", type=Path)
    parser.add_argument("--lm", type=Path, help="an ARPA file or a folder of .txt; needed once")
    parser.add_argument("--lm-scale", type=float, default=0.85, help="chosen on dev-other")
    parser.add_argument("--audio", type=Path, help="the folder that posteriors.py read")
    parser.add_argument("--save-lattices", action="store_true", help="in place of rescoring them")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")

    tokens, part = read_symbols(args.posteriors / "tokens.txt"), args.posteriors.resolve().name
    hlg = decoding_graph(args.lm, tokens, args.out).to(args.device)
    words = read_symbols(args.out / "words.txt")
    clips = sorted(args.posteriors.glob("[!.]*.npy"), key=lambda clip: (-clip.stat().st_size, clip))
    before, after = [], []
    for start in range(0, len(clips), BATCH_SIZE):
        batch = clips[start : start + BATCH_SIZE]
        ids = [clip.stem for clip in batch]
        lattice = decode(hlg, [np.load(clip) for clip in batch], args.lm_scale)
        before += first_pass(lattice, ids, words)
        lattice.utterance_ids, lattice.frame_shift = ids, FRAME_SHIFT
        if args.save_lattices:
            path = args.out / part / f"{start // BATCH_SIZE:04}.pt"
            with replacing(path) as partial, partial.open("wb") as file:
                torch.save(lattice.as_dict(), file)
            continue
        cuts = None
        if args.audio:
            cuts = [Recording.from_file(find_audio(args.audio, name)).to_cut() for name in ids]
        for transcript in transcribe(lattice, words, tokens, frame_shift=FRAME_SHIFT, cuts=cuts):
            print(f"{transcript.recording}\t{transcript.text}", flush=True)
            after.append(transcript)
    save_trn(before, args.out / f"{part}.trn")
    if after:
        save_trn(after, args.out / f"{part}.rescored.trn")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
