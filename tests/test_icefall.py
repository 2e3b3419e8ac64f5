"""Real k2, on the example's graph with a tiny LM, and posteriors made by hand."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from lhotse import MonoCut, Recording, SupervisionSegment
from pytest import approx

k2 = pytest.importorskip("k2")
pytestmark = pytest.mark.k2

from rescoring.formats.k2_frames import word_lattice  # noqa: E402
from rescoring.formats.k2_lattice import frame_lattices  # noqa: E402
from rescoring.formats.k2_spelling import Tables  # noqa: E402
from rescoring.icefall import Calls, rescore_with_prosody, transcribe  # noqa: E402
from rescoring.lm import estimate  # noqa: E402
from rescoring.pipeline import Pipeline, RescoreOptions  # noqa: E402
from rescoring.tasks.weights import Weights  # noqa: E402

SHIFT = 0.04
TOKENS = dict(enumerate(["<blk>", "|", *"ACDEGHIKNOSTWY"]))
IDS = {token: number for number, token in TOKENS.items()}
TEXT = ["I DO NOT KNOW", "I DO NOW KNOW", "I DO NOW KNOW", "THE CAT", "THE DOG", "YES", "GOOD"]
LM = estimate([line.split() for line in TEXT], order=2)
WORDS = dict(enumerate(LM.words))
DOUBTFUL = "I DO NO? KNOW"  # `?` sounds a little more like W than T, and the first pass agrees
OURS = RescoreOptions(weights=Weights(lm=0.8, prosody=0.1))  # whatever the model was tuned to


@pytest.fixture(scope="module")
def hlg():
    path = Path(__file__).parents[1] / "examples/wav2vec2/graph.py"
    spec = importlib.util.spec_from_file_location("graph", path)
    spec.loader.exec_module(graph := importlib.util.module_from_spec(spec))
    return graph.compile_hlg(LM, IDS)


def posteriors(text):
    """Each letter lasts a frame, and a blank follows it."""
    frames = f"_{'_'.join(text.replace(' ', '|'))}_|_"
    scores = -9 - torch.rand(len(frames), len(TOKENS), generator=torch.manual_seed(0))
    for frame, letter in enumerate(frames):
        if letter == "?":
            scores[frame, IDS["T"]], letter = -1, "W"
        scores[frame, IDS.get(letter, 0)] = 0
    return scores


def decode(graph, *texts):
    """The longest text must come first."""
    clips = [posteriors(text) for text in texts]
    rows = torch.tensor([[row, 0, len(clip)] for row, clip in enumerate(clips)]).int()
    dense = k2.DenseFsaVec(torch.nn.utils.rnn.pad_sequence(clips, batch_first=True), rows)
    return k2.intersect_dense_pruned(graph, dense, 30, 11, 30, 1000)


def texts(paths):
    """As icefall's `get_texts`."""
    shape = paths.arcs.shape().compose(paths.aux_labels.shape).remove_axis(1).remove_axis(1)
    labels = k2.RaggedTensor(shape, paths.aux_labels.values).remove_values_leq(0).tolist()
    return [" ".join(WORDS[label] for label in row) for row in labels]


def rescored(lattice, **arguments):
    arguments = {"frame_shift": SHIFT, "options": OURS} | arguments
    (paths,) = rescore_with_prosody(lattice, WORDS, TOKENS, **arguments).values()
    return paths


def test_the_word_lattice_has_k2s_best_path_and_score(hlg):
    lattice = decode(hlg, DOUBTFUL)
    labels = lattice.aux_labels.shape.row_splits(1), lattice.aux_labels.values
    arcs = lattice.arcs.values().numpy()
    (frames,) = frame_lattices(arcs, [0, len(arcs)], lattice.lm_scores, labels, ["u"], "f")
    words = word_lattice(frames, Tables(TOKENS, WORDS), SHIFT)
    best = k2.shortest_path(lattice, True)
    assert [" ".join(words.best_words())] == texts(best) == ["I DO NOW KNOW"]
    assert arcs[frames.best_path(), 2].tolist() == best.labels.tolist()
    assert "NOT" in words.lattice.words


def test_rescoring_mends_a_word_with_the_inputs_own_arcs(hlg):
    lattice = decode(hlg, DOUBTFUL, "THE CAT")
    lattice.index, lattice.note = torch.arange(lattice.num_arcs).int(), "kept"
    before = lattice.arcs.values().clone(), lattice.lm_scores.clone()
    paths = rescored(lattice)
    assert texts(paths) == ["I DO NOT KNOW", "THE CAT"]
    assert paths.note == "kept" and paths.device == lattice.device
    own = paths.index.long()
    for name in "labels", "scores", "lm_scores", "tokens":
        assert torch.equal(getattr(paths, name), getattr(lattice, name)[own])
    first = before[0][paths[0].index.long()]
    assert first[0, 0] == 0 and torch.equal(first[1:, 0], first[:-1, 1]) and first[-1, 2] == -1
    assert torch.equal(lattice.arcs.values(), before[0])
    assert torch.equal(lattice.lm_scores, before[1])


def test_each_lm_scale_has_a_key_and_an_effect(hlg):
    arguments = {"frame_shift": SHIFT, "options": OURS, "lm_scale_list": [0.05, 1.0]}
    paths = rescore_with_prosody(decode(hlg, DOUBTFUL), WORDS, TOKENS, **arguments)
    found = {key: texts(best) for key, best in paths.items()}
    assert found == {"lm_scale_0.05": ["I DO NOW KNOW"], "lm_scale_1.0": ["I DO NOT KNOW"]}


def test_weights_of_zero_give_k2s_own_paths(hlg):
    lattice = decode(hlg, DOUBTFUL, "THE CAT")
    paths = rescored(lattice, options=RescoreOptions(lm_weight=0))
    assert torch.equal(paths.arcs.values(), k2.shortest_path(lattice, True).arcs.values())


@pytest.mark.parametrize("modified", [False, True])
def test_a_ctc_topology_alone_gives_timed_words(modified):
    lattice = decode(k2.ctc_topo(max(TOKENS), modified), "GOOD DOG")
    (transcript,) = transcribe(lattice, None, TOKENS, frame_shift=SHIFT)
    assert [word.word for word in transcript.words] == ["GOOD", "DOG"]
    assert [word.start for word in transcript.words] == approx([SHIFT, 11 * SHIFT])
    assert transcript.words[-1].punctuation


def test_a_transducers_lattice_gives_words():
    pieces = dict(enumerate(["<blk>", "▁the", "▁do", "g", "▁cat"]))
    config = k2.RnntDecodingConfig(len(pieces), 2, 8.0, 32, 8)
    streams = k2.RnntDecodingStreams([k2.RnntDecodingStream(k2.trivial_graph(4))], config)
    emitted = [0, 1, 0, 0, 2, 3, 0]
    for token in emitted:
        scores = torch.full((len(streams.get_contexts()[1]), len(pieces)), -7.0)
        scores[:, token] = 0
        streams.advance(scores)
    streams.terminate_and_flush_to_streams()
    lattice = streams.format_output([len(emitted)])
    (paths,) = rescore_with_prosody(lattice, None, pieces, frame_shift=SHIFT).values()
    (transcript,) = transcribe(lattice, None, pieces, frame_shift=SHIFT)
    assert paths.labels.tolist() == k2.shortest_path(lattice, True).labels.tolist()
    assert [word.word for word in transcript.words] == ["the", "dog"]


def test_an_empty_lattice_fails_alone(hlg, caplog):
    lattice = decode(hlg, DOUBTFUL, "THE CAT", "YES")
    lattice = k2.index_fsa(lattice, torch.tensor([0, -1, 2]).int())
    assert texts(rescored(lattice)) == ["I DO NOT KNOW", "", "YES"]
    assert "lattice 1 is empty" in caplog.text
    transcripts = transcribe(lattice, WORDS, TOKENS, frame_shift=SHIFT)
    assert [len(transcript.words) for transcript in transcripts] == [4, 0, 1]


def test_a_wrong_word_table_is_named_and_the_first_pass_comes_back(hlg, caplog):
    lattice = decode(hlg, DOUBTFUL)
    shifted = {number: WORDS[(number + 1) % len(WORDS)] for number in WORDS}
    paths = rescore_with_prosody(lattice, shifted, TOKENS, frame_shift=SHIFT, options=OURS)
    assert texts(paths["lm_scale_1.0"]) == ["I DO NOW KNOW"]
    assert "do not spell its words" in caplog.text


def test_audio_of_another_length_names_the_frame_shift(hlg, caplog):
    lattice, audio = decode(hlg, DOUBTFUL), [torch.zeros(16_000 * 29 // 100)]
    assert texts(rescored(lattice, audio=audio)) == ["I DO NOW KNOW"]
    assert "frame shift (0.01 would fit)" in caplog.text
    (transcript,) = transcribe(lattice, WORDS, TOKENS, frame_shift=SHIFT, audio=audio)
    assert transcript.text == "I DO NOW KNOW"


@pytest.mark.parametrize(("room", "expected"), [(1, "I DO NOT KNOW"), (0, "I DO NOW KNOW")])
def test_a_batch_that_exhausts_memory_is_split(hlg, monkeypatch, room, expected):
    rescore = Pipeline.rescore

    def cramped(self, lattices, options):
        if sum(len(lattice.words) > 1 for lattice in lattices) > room:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return rescore(self, lattices, options)

    monkeypatch.setattr(Pipeline, "rescore", cramped)
    assert texts(rescored(decode(hlg, DOUBTFUL, "THE CAT", "YES"))) == [expected, "THE CAT", "YES"]


def test_shuffled_cuts_give_the_whole_call(hlg, tmp_path):
    spoken = ["YES", "I DO NOT KNOW", "THE DOG", "GOOD"]
    edges = np.cumsum([0] + [len(posteriors(text)) * SHIFT for text in spoken])
    seconds = np.arange(round(edges[-1] * 8000)) / 8000
    soundfile.write(tmp_path / "call.wav", 0.3 * np.sin(2 * np.pi * 150 * seconds), 8000)
    call = Recording.from_file(tmp_path / "call.wav")
    cuts = {}
    for text, start, length in zip(spoken, edges.tolist(), np.diff(edges).tolist(), strict=False):
        turn = SupervisionSegment(text, "call", 0, length, speaker="ann")
        cuts[text] = MonoCut(text, start, length, 0, [turn], recording=call)

    def transcripts(batches):
        calls = Calls()
        for batch in batches:
            order = sorted(batch, key=len, reverse=True)
            rows = torch.tensor([[batch.index(t), 0, len(posteriors(t))] for t in order])
            batch_cuts = [cuts[text] for text in batch]
            rescored(decode(hlg, *order), cuts=batch_cuts, supervision_segments=rows, calls=calls)
        assert not calls.failed
        return calls.transcripts()

    (whole,) = transcripts([spoken])
    assert transcripts([["GOOD", "THE DOG"], ["YES"], ["I DO NOT KNOW"]]) == [whole]
    assert [word.word for word in whole.words] == " ".join(spoken).split()
    assert (whole.recording, whole.sentences[0].speaker) == ("call", "ann")
    assert whole.words[-1].start == approx(edges[-2] + SHIFT, abs=0.1)
