"""The baselines' networks in PyTorch. Import this module through `deep`, which reports a missing extra."""

import numpy as np
import torch
from torch import Tensor, nn

from geoannot.core.arrays import Columns, FloatArray, IntArray

_SIGNAL_COUNT, _HIDDEN_SIZE, _CHANNEL_COUNT, _KERNEL_SIZE = 6, 100, 8, 3
_DROPOUT_RATE = 0.2  # the paper specifies neither this rate nor the pooling width
_LEARNING_RATE = 0.001


class _LstmLayer(nn.Module):
    """An LSTM over (windows, signals, samples) that returns all outputs in that order, or only the last."""

    def __init__(self, *, returns_last_output: bool) -> None:
        super().__init__()
        self.lstm = nn.LSTM(_SIGNAL_COUNT, _HIDDEN_SIZE, batch_first=True)
        self.returns_last_output = returns_last_output

    def forward(self, windows: Tensor) -> Tensor:
        outputs = self.lstm(windows.mT)[0]
        return outputs[:, -1] if self.returns_last_output else outputs.mT


class _UnflattenSignals(nn.Module):
    """A reshape from sample-major rows to (windows, signals, samples)."""

    def forward(self, rows: Tensor) -> Tensor:
        return rows.unflatten(1, (-1, _SIGNAL_COUNT)).mT


def _build_convolution_block(input_channel_count: int) -> list[nn.Module]:
    return [
        nn.Conv1d(input_channel_count, _CHANNEL_COUNT, _KERNEL_SIZE),
        nn.ReLU(),
        nn.Conv1d(_CHANNEL_COUNT, _CHANNEL_COUNT, _KERNEL_SIZE),
        nn.Dropout(_DROPOUT_RATE),
        nn.AvgPool1d(2),
        nn.ReLU(),
    ]


def build_network(architecture: str, *, feature_count: int, class_count: int) -> nn.Sequential:
    """Build a network from rows of `feature_count` values to a score for each class.

    `architecture` is ``dense`` for the walking paper, or ``cnn``, ``lstm`` or ``lstm-cnn`` for the scooter
    paper, whose networks have a single output if `class_count` is 2.
    """
    if architecture == "dense":
        hidden_layers = nn.Linear(feature_count, 1000), nn.ReLU(), nn.Linear(1000, 800), nn.ReLU()
        return nn.Sequential(*hidden_layers, nn.Linear(800, class_count), nn.Sigmoid())
    output_count = 1 if class_count == 2 else class_count
    pooled_length = (feature_count // _SIGNAL_COUNT - 2 * (_KERNEL_SIZE - 1)) // 2
    if architecture == "lstm":
        return nn.Sequential(
            _UnflattenSignals(), _LstmLayer(returns_last_output=True), nn.Linear(_HIDDEN_SIZE, output_count)
        )
    if architecture == "lstm-cnn":
        return nn.Sequential(
            _UnflattenSignals(),
            _LstmLayer(returns_last_output=False),
            *_build_convolution_block(_HIDDEN_SIZE),
            nn.Flatten(),
            nn.Linear(_CHANNEL_COUNT * pooled_length, output_count),
        )
    return nn.Sequential(
        _UnflattenSignals(),
        *_build_convolution_block(_SIGNAL_COUNT),
        nn.Conv1d(_CHANNEL_COUNT, _CHANNEL_COUNT, _KERNEL_SIZE),
        nn.Dropout(_DROPOUT_RATE),
        nn.MaxPool1d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(_CHANNEL_COUNT * ((pooled_length - _KERNEL_SIZE + 1) // 2), 20),
        nn.ReLU(),
        nn.Linear(20, output_count),
    )


def _compute_logits(network: nn.Module, rows: Tensor) -> Tensor:
    """Apply `network` to `rows`. A single output is padded with 0, which gives the binary cross-entropy."""
    scores = network(rows)
    return nn.functional.pad(scores, (1, 0)) if scores.shape[1] == 1 else scores


def train_network(
    architecture: str, features: FloatArray, targets: IntArray, *, epochs: int, batch_size: int, seed: int
) -> Columns:
    """Train a network with Adam and return its weights. `targets` holds zero-based class indices."""
    rows, target_tensor = torch.tensor(features, dtype=torch.float32), torch.tensor(targets)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build_network(architecture, feature_count=rows.shape[1], class_count=int(targets.max()) + 1)
        optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
        for _ in range(epochs):
            for batch in torch.randperm(len(rows)).split(batch_size):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(
                    _compute_logits(network, rows[batch]), target_tensor[batch]
                )
                loss.backward()
                optimizer.step()
    return {name: weights.numpy() for name, weights in network.state_dict().items()}


def predict_probabilities(
    architecture: str, weights: Columns, features: FloatArray, *, classes: int
) -> FloatArray:
    """Predict the class probabilities of each row of `features`, with the trained `weights`."""
    network = build_network(architecture, feature_count=features.shape[1], class_count=classes).eval()
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    with torch.no_grad():
        logits = _compute_logits(network, torch.tensor(features, dtype=torch.float32))
    return logits.softmax(dim=1).numpy().astype(np.float64)
