"""Training on a made-up language, in which only prosody tells a question from a statement."""

import random

import pytest
import soundfile
from lhotse import CutSet, Recording, SupervisionSegment
from lhotse.supervision import AlignmentItem

import rescoring
from rescoring import TrainOptions
from rescoring.tasks import event_training

SMALL = TrainOptions(order=2, units=50, embedding=8, width=8, epochs=2)
PAUSE = {"": 0.0, "、": 0.2, "。": 0.6, "？": 0.6}


@pytest.fixture(scope="module")
def cuts(tmp_path_factory, speak):
    folder, chance, made = tmp_path_factory.mktemp("corpus"), random.Random(0), []
    for number in range(24):
        marks = [*chance.choices(list(PAUSE), [5, 1, 1, 1], k=29), "。"]
        words, time = [], 0.1
        for mark in marks:
            words.append(AlignmentItem(chance.choice(["ka", "mo", "ti"]), round(time, 2), 0.25))
            time += 0.25 + PAUSE[mark]
        tones = [
            (w.start, w.end, 180 if m == "？" else 110) for w, m in zip(words, marks, strict=True)
        ]
        soundfile.write(folder / f"r{number}.wav", speak(tones, time), 8000)
        cut = Recording.from_file(folder / f"r{number}.wav").to_cut()
        text = " ".join(word.symbol + mark for word, mark in zip(words, marks, strict=True))
        cut.supervisions = [
            SupervisionSegment(
                cut.id, cut.recording_id, 0, cut.duration, text=text, alignment={"word": words}
            )
        ]
        made.append(cut)
    return made


def test_a_model_learns_its_marks_from_the_data_and_from_pitch(cuts, run, tmp_path):
    CutSet.from_cuts(cuts[:20]).to_file(tmp_path / "train.jsonl.gz")
    assert run(
        "train", tmp_path / "train.jsonl.gz", "-o", tmp_path / "model", "--width", 8, "--epochs", 2
    ) == (0, "", [])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "train.jsonl.gz"]
    found = rescoring.annotate(CutSet.from_cuts(cuts[20:]), model=tmp_path / "model")
    wanted = " ".join(cut.supervisions[0].text for cut in cuts[20:]).split()
    given = " ".join(transcript.text for transcript in found).lower().split()
    assert sum(a == b for a, b in zip(wanted, given, strict=True)) >= 0.95 * len(wanted)
    assert "pause" in run("tree", "--model", tmp_path / "model")[1]


def test_a_rerun_reuses_only_what_the_same_data_and_options_made(cuts, tmp_path, monkeypatch):
    supervisions = [cut.supervisions[0] for cut in cuts[:6]]
    rescoring.train(supervisions, tmp_path / "model", options=SMALL, work=tmp_path / "work")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(event_training, "train_decision_tree", interrupt)
    rescoring.train(supervisions, tmp_path / "again", options=SMALL, work=tmp_path / "work")
    for data, options in ((supervisions[1:], SMALL), (supervisions, TrainOptions(order=3))):
        with pytest.raises(KeyboardInterrupt):
            rescoring.train(data, tmp_path / "model", options=options, work=tmp_path / "work")
    first, again = (
        {p.name: p.read_bytes() for p in (tmp_path / name).iterdir()} for name in ("model", "again")
    )
    assert first == again


@pytest.mark.parametrize(
    ("change", "cause"), [({"alignment": None}, "alignment"), ({"text": "ka"}, "punctuation")]
)
def test_data_without_labels_or_times_is_refused(cuts, tmp_path, change, cause):
    supervisions = [SupervisionSegment(**vars(cut.supervisions[0]) | change) for cut in cuts[:3]]
    with pytest.raises(rescoring.InputError, match=cause):
        rescoring.train(supervisions, tmp_path / "model")
