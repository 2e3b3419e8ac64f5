"""What each command does. A bad input goes to `report`, and the rest of the batch is finished.

Imports are late, so that a command pays only for what it uses, and only once its paths are checked.
"""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from rescoring.errors import InputError
from rescoring.files import format_suffix, read_text
from rescoring.formats.kaldi_data import read_symbols
from rescoring.formats.lattices import LatticeOptions
from rescoring.inputs import good, input_files, lattices_from, transcripts_from
from rescoring.lattice import Rescored
from rescoring.outputs import (
    LATTICE_OUTPUTS,
    STANDARD_OUTPUT,
    Outputs,
    check_output,
    opened,
    output_formats,
)
from rescoring.transcript import Transcript

if TYPE_CHECKING:
    from rescoring.pipeline import Pipeline

Report = Callable[[InputError], None]


def _reading(options: Namespace) -> LatticeOptions:
    given = vars(options) | {"format": options.input_format}
    return LatticeOptions(**{field.name: given[field.name] for field in fields(LatticeOptions)})


def _read_files(options: Namespace) -> list[Path]:
    values = [value for name, value in vars(options).items() if name != "output"]
    paths = [path for value in values for path in (value if isinstance(value, list) else [value])]
    return input_files(path for path in paths if isinstance(path, Path))


def _share_cores(jobs: int) -> None:
    import torch

    torch.set_num_threads(
        max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // max(jobs, 1)))
    )


def _pipeline(options: Namespace) -> "Pipeline":
    from rescoring.model import load_model
    from rescoring.pipeline import Pipeline

    _share_cores(options.jobs)
    model = load_model(options.model, options.device)
    return Pipeline(model, options.audio, options.engine, options.jobs, options.prune)


def _write_transcripts(transcripts: Iterator[Transcript], outputs: Outputs, report: Report) -> None:
    held, several = next(transcripts, None), False  # a single recording gets no heading
    while held is not None:
        following = next(transcripts, None)
        several |= following is not None
        for error in outputs.add_transcript(held, alone=not several):
            report(error)
        held = following


def rescore(options: Namespace, report: Report) -> None:
    formats = output_formats(options.output, options.format, _read_files(options), lattices=True)
    from rescoring.pipeline import AnnotateOptions, RescoreOptions

    wanted, of_lattices = set(formats.values()), set(LATTICE_OUTPUTS.values())
    pipeline, annotating = (
        _pipeline(options),
        AnnotateOptions(False, options.system, "csv" in wanted),
    )
    settings = RescoreOptions(
        options.lm, options.lm_weight, options.acoustic_scale, options.word_penalty, options.plain,
        nbest=options.nbest if "nbest" in wanted else None,
        lattices=bool(wanted & of_lattices - {"nbest"}),
    )  # fmt: skip
    symbols = read_symbols(options.words) if options.words else None
    with ExitStack() as stack:
        outputs = Outputs(formats, stack, symbols, options.frame_shift)

        def written(result: Rescored) -> Rescored:
            for error in outputs.add_result(result):
                report(error)
            return result

        lattices = lattices_from(options.inputs, _reading(options))
        results = map(written, good(pipeline.rescore(lattices, settings), report))
        if wanted - of_lattices:
            transcripts = pipeline.transcribe(results, options.plain, annotating)
            _write_transcripts(good(transcripts, report), outputs, report)
        for _ in results:
            pass
        outputs.finish()


def annotate(options: Namespace, report: Report) -> None:
    formats = output_formats(options.output, options.format, _read_files(options), lattices=False)
    from rescoring.pipeline import AnnotateOptions

    settings = AnnotateOptions(options.keep_sentences, options.system, "csv" in formats.values())
    transcripts = _pipeline(options).annotate(transcripts_from(options.inputs), settings)
    with ExitStack() as stack:
        _write_transcripts(good(transcripts, report), Outputs(formats, stack), report)


def features(options: Namespace, report: Report) -> None:
    from rescoring.devices import checked_device
    from rescoring.prosody.store import feature_table, write_features

    device = checked_device(options.device)
    if options.jobs:
        import torch

        torch.set_num_threads(max(1, options.jobs))
    for folder in options.output:
        write_features(options.inputs, folder, device, report)
    if not options.output:
        for line in feature_table(options.inputs, device, report):
            print(line)


def train(options: Namespace, report: Report) -> None:
    from rescoring import training

    names = ("order", "max_ngrams", "epochs", "width")
    settings = {name: value for name in names if (value := getattr(options, name)) is not None}
    training.train(
        options.inputs,
        options.output,
        dev=options.dev,
        texts=map(read_text, options.text),
        audio=options.audio,
        options=training.TrainOptions(**settings),
        device=options.device,
        on_error=report,
    )


def tune(options: Namespace, report: Report) -> None:
    from rescoring import tuning

    _share_cores(options.jobs)
    settings = {
        name: getattr(options, name)
        for name in ("audio", "model", "lm", "device", "engine", "jobs")
    }
    tuning.tune(
        options.inputs,
        options.reference,
        options.output,
        reading=_reading(options),
        on_error=report,
        **settings,
    )


def _write_report(options: Namespace, text: Callable[[str], str]) -> None:
    """`text` gives the content for an output's suffix."""
    for path in options.output or [STANDARD_OUTPUT]:
        check_output(path, _read_files(options))
        with opened(path) as stream:
            stream.write(text(format_suffix(path)))


def score(options: Namespace, report: Report) -> None:
    from rescoring import scoring

    lattices = good(lattices_from(options.lattices, _reading(options)), report)
    scores = scoring.score(
        options.reference,
        options.hypothesis,
        baseline=options.baseline,
        lattices=lattices,
        inside=options.inside,
    )
    _write_report(
        options,
        lambda suffix: (
            (json.dumps(scores, indent=1) if suffix == ".json" else scoring.report(scores)) + "\n"
        ),
    )


def tree(options: Namespace, report: Report) -> None:
    from rescoring.model import load_model

    model = load_model(options.model)
    _write_report(options, lambda suffix: model.decision_tree(drawn=suffix == ".svg"))
