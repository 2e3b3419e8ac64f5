"""The published prosodic classifier: a decision tree that a person can read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_PER_CLASS = 6000  # examples; more changes no split near the root
_CANDIDATES = 12  # features that enter the subset search
_LEAVES = 40


@dataclass(frozen=True)
class Tree:
    """Lists by node, the root first. A leaf has no children, written -1."""

    columns: list[int]  # the feature that a node asks about
    threshold: list[float]  # at most this goes left
    unknown_goes_left: list[bool]
    left: list[int]
    right: list[int]
    posterior: list[list[float]]  # of each event, under equal priors

    def event_scores(self, features: Tensor) -> Tensor:
        """log P(event | prosody) - log P(event), where the prior is equal for all events."""
        values, node = features.cpu().numpy(), np.zeros(len(features), np.int64)
        columns, threshold, unknown_goes_left, left, right, posterior = (
            np.array(column) for column in vars(self).values()
        )
        while len(rows := np.flatnonzero(left[node] >= 0)):
            at = node[rows]
            value = values[rows, columns[at]]
            goes_left = np.where(np.isnan(value), unknown_goes_left[at], value <= threshold[at])
            node[rows] = np.where(goes_left, left[at], right[at])
        return torch.from_numpy(np.log(posterior[node] * posterior.shape[1]))

    def _rows(
        self, names: Sequence[str], events: Sequence[str], node: int = 0, depth: int = 0
    ) -> Iterator[tuple[int, str]]:
        if self.left[node] < 0:
            ranked = sorted(zip(self.posterior[node], events, strict=True), reverse=True)
            yield depth, "-> " + "   ".join(f"{event} {p:.2f}" for p, event in ranked if p >= 0.1)
            return
        name, threshold = names[self.columns[node]], self.threshold[node]
        for child, sign, is_left in ((self.left[node], "<=", True), (self.right[node], ">", False)):
            unknown = " or unknown" if self.unknown_goes_left[node] == is_left else ""
            yield depth, f"{name} {sign} {threshold:.3g}{unknown}"
            yield from self._rows(names, events, child, depth + 1)

    def printed(self, names: Sequence[str], events: Sequence[str]) -> str:
        return "".join(f"{'|  ' * depth}{text}\n" for depth, text in self._rows(names, events))

    def drawn(self, names: Sequence[str], events: Sequence[str]) -> str:
        """An SVG picture: a box for each branch, joined to its parent."""
        rows, shapes, parent_y = list(self._rows(names, events)), [], {-1: 0}
        for index, (depth, text) in enumerate(rows):
            x, y, leaf = 30 + 28 * depth, 8 + 26 * index, text.startswith("->")
            parent_y[depth] = y + 20
            shapes += [
                f'<path d="M{x - 16} {parent_y[depth - 1]}V{y + 10}h16" '
                'fill="none" stroke="#777"/>',
                f'<rect x="{x}" y="{y}" width="{7.3 * len(text) + 12:.0f}" height="20" rx="4" '
                f'fill="{"#ffe9b8" if leaf else "#dfeaf7"}"/>',
                f'<text x="{x + 6}" y="{y + 14}">{escape(text.removeprefix("-> "))}</text>',
            ]
        width = max(60 + 28 * depth + 7.3 * len(text) for depth, text in rows)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" '
            f'height="{16 + 26 * len(rows)}" font-family="monospace" font-size="12" '
            'style="background:white;white-space:pre">\n' + "\n".join(shapes) + "\n</svg>\n"
        )


Sample = tuple[NDArray[np.float32], NDArray[np.int64]]  # (boundary, feature) and (boundary,)


def _downsampled(sample: Sample) -> Sample:
    random, (features, labels) = np.random.default_rng(0), sample
    classes = [random.permutation(np.flatnonzero(labels == k)) for k in np.unique(labels)]
    rows = np.concatenate([members[:_PER_CLASS] for members in classes])
    return features[rows], labels[rows]


def _grow(sample: Sample, columns: list[int], events: int) -> tuple[Tree, NDArray[np.float64]]:
    """A tree, and the importance of each column. Classes too rare to fill their share are weighted
    up to it, so the priors are equal."""
    from sklearn.tree import DecisionTreeClassifier

    fitted = DecisionTreeClassifier(
        criterion="entropy",
        class_weight="balanced",
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=max(2, len(sample[1]) // 300),
        random_state=0,
    ).fit(sample[0][:, columns], sample[1])
    nodes = fitted.tree_
    shares = np.zeros((nodes.node_count, events))
    shares[:, fitted.classes_] = nodes.value[:, 0]
    counts = shares / shares.sum(1, keepdims=True) * nodes.n_node_samples[:, None] + 0.5
    tree = Tree(
        [columns[max(feature, 0)] for feature in nodes.feature],
        np.minimum(nodes.threshold, 1e9).tolist(),  # infinite where only the unknown go right
        nodes.missing_go_to_left.astype(bool).tolist(),
        nodes.children_left.tolist(),
        nodes.children_right.tolist(),
        (counts / counts.sum(1, keepdims=True)).round(6).tolist(),
    )
    return tree, fitted.feature_importances_


def train_tree(train: Sample, dev: Sample, columns: list[int], events: int) -> Tree:
    """Search for a subset of `columns`: a greedy tree overfits with them all. From the most
    important ones, leave one out for as long as that lowers the cross-entropy on dev."""
    train, dev = _downsampled(train), _downsampled(dev)
    weight = 1 / np.bincount(dev[1])[dev[1]]

    def dev_loss(subset: list[int]) -> float:
        scores = _grow(train, subset, events)[0].event_scores(torch.from_numpy(dev[0])).numpy()
        return float(-weight @ scores[np.arange(len(scores)), dev[1]])

    ranked = np.argsort(-_grow(train, columns, events)[1], kind="stable")
    subset = [columns[index] for index in ranked[:_CANDIDATES]]
    best = dev_loss(subset)
    while len(subset) > 1:
        smaller = [[column for column in subset if column != left_out] for left_out in subset]
        loss, choice = min((dev_loss(choice), choice) for choice in smaller)
        if loss > best:
            break
        best, subset = loss, choice
    return _grow(train, subset, events)[0]
