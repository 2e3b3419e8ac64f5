import numpy as np

from rescoring import Sentence, Transcript, Word
from rescoring.prosody.timing import Pace
from rescoring.streams import streams_of
from rescoring.tasks.durations import train_word_timing


def test_a_word_scores_best_with_its_own_duration_and_pause():
    words, time, random = [], 0.0, np.random.default_rng(0)
    for word, seconds, pause in [("of", 0.1, 0), ("harbour", 0.5, 0.4), ("see", 0.25, 0)] * 60:
        words.append(Word(word, time, time + seconds * random.uniform(0.8, 1.2)))
        time = words[-1].end + pause
    (stream,) = streams_of(Transcript("x", (Sentence(tuple(words)),)))
    timing = train_word_timing([stream])
    rows = timing.table(["of", "of", "harbour", "harbour"])
    times = np.array([[0, 0.1, 0.1], [0, 0.5, 0.9]] * 2).T
    for scores in timing.scores(rows, 0 * rows, times, Pace.of(stream.start, stream.end)):
        assert np.sign(scores).tolist() == [1, -1, -1, 1]
