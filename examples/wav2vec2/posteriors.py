"""Step 1: wav2vec2's log posteriors for a folder of audio. Needs transformers and soxr, not k2.

Writes `<out>/<clip>.npy`, (frame, token) float16, and `<out>/tokens.txt`. A second run resumes.
"""

import argparse
import random
import sys
from pathlib import Path

import numpy as np
import soxr
import torch
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

from rescoring.audio import audio_files, open_audio
from rescoring.errors import InputError
from rescoring.files import replacing

MODEL = "facebook/wav2vec2-base-960h"
SAMPLING_RATE = 16_000
MIN_SECONDS = 0.025  # one frame
MAX_SECONDS = 120  # attention's memory grows with the square of the length


def chosen_clips(folder: Path, count: int | None) -> list[Path]:
    """In a random order that is the same in every run."""
    clips = audio_files(folder)
    if not clips:
        raise InputError(f"{folder}: there is no audio in this folder")
    if len({clip.stem for clip in clips}) < len(clips):
        raise InputError(f"{folder}: two audio files have the same name; rename one")
    random.Random(0).shuffle(clips)
    return clips[:count]


def samples_of(clip: Path) -> np.ndarray:
    with open_audio(clip) as audio:
        if not MIN_SECONDS <= audio.num_samples / audio.sampling_rate <= MAX_SECONDS:
            raise InputError(f"{clip}: a clip must last from {MIN_SECONDS} to {MAX_SECONDS} s")
        mono = audio.read(0, audio.num_samples).mean(axis=0)
        return soxr.resample(mono, audio.sampling_rate, SAMPLING_RATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a folder, such as LibriSpeech/test-clean")
    parser.add_argument("out", type=Path)
    parser.add_argument("--clips", type=int, help="only this many, chosen at random")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    clips = chosen_clips(args.audio, args.clips)
    processor = Wav2Vec2Processor.from_pretrained(MODEL)
    model = Wav2Vec2ForCTC.from_pretrained(MODEL).to(args.device).eval()
    ids = processor.tokenizer.get_vocab()  # 0, <pad>, is CTC's blank
    with replacing(args.out / "tokens.txt") as partial:
        partial.write_text("".join(f"{token} {ids[token]}\n" for token in sorted(ids, key=ids.get)))
    for done, clip in enumerate(clips, 1):
        path = args.out / f"{clip.stem}.npy"
        if path.exists():
            continue
        inputs = processor(samples_of(clip), sampling_rate=SAMPLING_RATE, return_tensors="pt")
        with torch.inference_mode():
            log_probs = model(inputs.input_values.to(args.device)).logits[0].log_softmax(-1)
        with replacing(path) as partial:
            np.save(partial, log_probs.half().cpu().numpy())
        print(f"{done}/{len(clips)} {clip.stem}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
