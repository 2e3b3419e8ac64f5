import pytest
import torch

from rescoring.classifiers.networks import recurrences
from rescoring.classifiers.training import Schedule, fit


def test_recurrences_mark_repeats_and_completed_fragments():
    found = recurrences(["we", "go", "we", "go", "h-", "home"])
    # Columns 4 to 7 are distance 2: the word ahead, behind, and the pair ahead, behind.
    assert [row.nonzero().flatten().tolist() for row in found] == [
        [4, 6],
        [4, 6],
        [5, 7],
        [5, 7],
        [32, 33],
        [],
    ]


def test_interrupted_training_resumes_to_the_same_weights(tmp_path):
    inputs = torch.linspace(-1, 1, 40).view(20, 2)

    def trained(checkpoint, stop_at=None):
        torch.manual_seed(0)
        network, epochs = torch.nn.Linear(2, 1), []

        def batches(random):
            if len(epochs) == stop_at:
                raise KeyboardInterrupt
            epochs.append(random)
            return list(random.permutation(20).reshape(4, 5))

        def loss(rows):
            return ((network(inputs[rows]) - 3) ** 2).mean()

        fit(network, batches, loss, lambda: float(loss(slice(None))), Schedule(4, 0.1), checkpoint)
        return network.weight, len(epochs)

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "state", stop_at=3)
    resumed, epochs = trained(tmp_path / "state")
    assert epochs == 1
    assert torch.equal(resumed, trained(None)[0])
