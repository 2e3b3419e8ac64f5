"""Sentences, disfluencies and dialog acts on Switchboard: train, tune on dev and report test."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from recipes.running import Results, parser_for, remembered, run, unlabelled
from recipes.switchboard.acts import evaluate_acts
from recipes.switchboard.corpus import prepare
from rescoring import TrainOptions, annotate, score, train
from rescoring.counts import Errors, bootstrap_interval
from rescoring.hearing import Hearing
from rescoring.inputs import good, transcripts_from
from rescoring.model import Model
from rescoring.tasks.events import SYSTEMS
from rescoring.transcript import Transcript

SETTINGS = TrainOptions(
    min_count=2,
    embedding=96,
    width=160,
    epochs=6,
    dropout=0.3,
    description="Sentences, disfluencies and the 42 SWBD-DAMSL acts of telephone conversation. "
    "Made by `python -m recipes.switchboard` from data that is for non-commercial use: acts by "
    "Jurafsky, Shriberg, Biasca and Potts (CC BY-NC-SA 3.0), times by Mississippi State.",
)
PUBLISHED = {  # Stolcke and Shriberg's boundary error, on another split and recognizer
    "true_words": {"chance": 0.110, "lm": 0.043, "tree": 0.067, "lm+tree": 0.040},
    "recognized_words": {
        "chance": 0.258,
        "lm": 0.228,
        "tree": 0.229,
        "lm+tree": 0.222,
        "floor": 0.176,
    },
}
FIGURES = ("boundary_error", "sentence_end", "edited", "joint_word_error", "joint_sentence_error")


def _above_floor(reference: list[Transcript], hypothesis: list[Transcript]) -> Results:
    found, counts = {call.recording: call for call in hypothesis}, []
    for call in reference:
        scores = score(call, found[call.recording])
        error, floor = scores["boundary_error"], scores["boundary_floor"]
        counts.append(Errors(error["errors"] - floor["errors"], error["total"]))
    return {
        "value": sum(counts, Errors()).rate,
        "interval": bootstrap_interval(counts, lambda c: c.rate),
    }


def evaluate_sentences(model: Model, true: Path, words: Path) -> Results:
    """Each system reads lower-case words and times: no marks, and no transcriber's segments."""
    calls = [unlabelled(call) for call in good(transcripts_from(words))]
    names = {call.recording for call in calls}
    reference = [call for call in good(transcripts_from(true)) if call.recording in names]
    # Chance puts no boundary but the one after each side's last word.
    chance = score(reference, [unlabelled(c, lambda w: w._replace(boundary=0.0)) for c in calls])
    results = {
        "wer": chance["wer"],
        "floor": chance["boundary_floor"],
        "chance": chance["boundary_error"],
    }
    for system in SYSTEMS:
        found = annotate(calls, model=model, system=system)
        scores = score(reference, found)
        results[system] = {name: scores[name] for name in FIGURES if name in scores}
        results[system]["above_floor"] = _above_floor(reference, found)
    return results


def recipe(options: Namespace) -> Results:
    out = options.out
    manifests = prepare(options.corpus, out / "manifests", options.audio)
    model = train(
        manifests["train"], out / "model", dev=manifests["dev"],
        options=SETTINGS, work=out / "training", device=options.device,
    )  # fmt: skip
    inputs, stages = [model.folder, *manifests.values()], out / "stages"
    heard = model.features.uses_audio
    results: Results = {
        "prosody": "timing, pitch and energy" if heard else "timing only: there was no audio",
        "published_boundary_error": PUBLISHED,
    }
    for name, part in (("true_words", "test"), ("recognized_words", "test_recognized")):
        if part in manifests:
            results[name] = remembered(
                stages / f"{name}.json",
                inputs,
                partial(evaluate_sentences, model, manifests["test"], manifests[part]),
            )
    if acts := model.acts:
        frames = Hearing(None, options.device).frames if heard else None
        evaluate = partial(
            evaluate_acts, manifests, acts, out / "training", frames=frames, device=options.device
        )
        results["acts"] = remembered(stages / "acts.json", inputs, evaluate)
    return results


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--audio", type=Path, metavar="DIR", help="the LDC release, LDC97S62")
    run(recipe, parser.parse_args())
