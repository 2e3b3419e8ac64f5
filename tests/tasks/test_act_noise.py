import numpy as np

from rescoring.prosody.utterances import read_talk
from rescoring.tasks.act_noise import with_word_errors
from rescoring.transcript import Sentence, Word


def test_word_errors_lose_fillers_most_keep_the_times_in_order_and_leave_the_input_alone():
    words = [Word("uh" if n % 4 == 0 else f"w{n}", n, n + 1) for n in range(4000)]
    talk = read_talk([Sentence(tuple(words[n : n + 8])) for n in range(0, 4000, 8)])
    heard = with_word_errors(talk, np.random.default_rng(0))
    right = [
        word
        for word, start in zip(heard.words, heard.start, strict=True)
        if word == words[int(start)].word
    ]
    assert right.count("uh") / 1000 < 0.65 < 0.8 < (len(right) - right.count("uh")) / 3000 < 0.95
    assert (heard.start[1:] >= heard.end[:-1]).all()
    assert (heard.sentence == heard.start // 8).all()
    assert talk.words.tolist() == [word.word for word in words]
    assert talk.start.tolist() == list(range(4000))
