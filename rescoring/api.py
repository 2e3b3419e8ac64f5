"""The Python calls that mirror `rescoring rescore` and `rescoring annotate`."""

from collections.abc import Iterable
from pathlib import Path

from rescoring.audio import AudioSource
from rescoring.errors import BatchError, InputError
from rescoring.formats.lattices import LatticeOptions
from rescoring.inputs import (
    LatticeInput,
    OnError,
    TranscriptInput,
    good,
    lattices_from,
    transcripts_from,
)
from rescoring.lm import NgramLM
from rescoring.model import Model, load_model
from rescoring.pipeline import AnnotateOptions, Pipeline, RescoreOptions
from rescoring.transcript import Transcript


def _finished(outcomes: Iterable[Transcript | InputError], on_error: OnError) -> list[Transcript]:
    errors: list[InputError] = []
    done = list(good(outcomes, on_error or errors.append))
    if errors:
        raise BatchError(errors, done)
    return done


def rescore(
    lattices: LatticeInput,
    audio: "str | AudioSource | None" = None,
    *,
    model: str | Path | Model | None = None,
    lm: str | Path | NgramLM | None = None,
    lm_weight: float | None = None,
    acoustic_scale: float | None = None,
    word_penalty: float | None = None,
    plain: bool = False,
    reading: LatticeOptions | None = None,
    device: str = "cpu",
    engine: str = "auto",
    jobs: int = 1,
    prune: bool = True,
    on_error: OnError = None,
) -> list[Transcript]:
    """Choose the words of each lattice and annotate them: a transcript for each recording.

    A bad input goes to `on_error`. Without one, the rest is finished and `BatchError` is raised.
    """
    pipeline = Pipeline(load_model(model, device), audio, engine, jobs, prune)
    options = RescoreOptions(lm, lm_weight, acoustic_scale, word_penalty, plain)
    results = pipeline.rescore(lattices_from(lattices, reading), options)
    return _finished(pipeline.transcribe(results, plain), on_error)


def annotate(
    transcripts: TranscriptInput,
    audio: "str | AudioSource | None" = None,
    *,
    model: str | Path | Model | None = None,
    keep_sentences: bool = False,
    system: str = "best",
    details: bool = False,
    device: str = "cpu",
    engine: str = "auto",
    jobs: int = 1,
    prune: bool = True,
    on_error: OnError = None,
) -> list[Transcript]:
    """Find the sentences and annotations of files, transcripts, or Lhotse cuts or supervisions.

    A bad input goes to `on_error`. Without one, the rest is finished and `BatchError` is raised.
    """
    pipeline = Pipeline(load_model(model, device), audio, engine, jobs, prune)
    options = AnnotateOptions(keep_sentences, system, details)
    return _finished(pipeline.annotate(transcripts_from(transcripts), options), on_error)
