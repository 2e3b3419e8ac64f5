from xml.etree import ElementTree

import numpy as np
import torch

from rescoring.classifiers.tree import train_tree


def sample(seed):
    """The rare class is where column 1 exceeds 0.87 or is unknown; the other columns are noise."""
    features = np.random.default_rng(seed).integers(20, size=(3000, 3)).astype(np.float32) / 20
    labels = (features[:, 1] > 0.87).astype(np.int64)
    features[features[:, 1] > 0.92, 1] = np.nan
    return features, labels


def test_the_search_finds_the_feature_and_the_priors_are_equal():
    tree = train_tree(sample(0), sample(1), [0, 1, 2], 2)
    assert {column for column, left in zip(tree.columns, tree.left, strict=True) if left >= 0} == {
        1
    }
    assert tree.posterior[0] == [0.5, 0.5]
    scores = tree.event_scores(torch.tensor([[0, 0.5, 0], [0, 0.95, 0], [0, torch.nan, 0]]))
    np.testing.assert_allclose(scores.exp(), [[2, 0], [0, 2], [0, 2]], atol=0.02)
    names, events = ["a", "pause", "c"], ["none", "<stop>"]
    lines = ["pause <= 0.875", "|  -> none 1.00", "pause > 0.875 or unknown", "|  -> <stop> 1.00"]
    assert tree.printed(names, events).splitlines() == lines
    assert "<stop> 1.00" in "".join(ElementTree.fromstring(tree.drawn(names, events)).itertext())
