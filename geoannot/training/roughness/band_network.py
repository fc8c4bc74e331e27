"""Training of the built-in networks of `roughness.band_network`, on simulated rides only."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import torch

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.network import Network
from geoannot.core.passes import Passes
from geoannot.errors import UsageError
from geoannot.matching import match
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.preprocessing import create_ride_from_columns
from geoannot.roughness import band_network
from geoannot.settings import Mode
from geoannot.simulation.fleet import plan_fleet
from geoannot.storage.model_file import ModelFile
from geoannot.training.roughness.synthetic import (
    TrainingBatch,
    compute_route_passes,
    generate_synthetic_batch,
)

SYNTHETIC_BATCH_COUNTS = frozendict({Mode.BICYCLE: 1500, Mode.SCOOTER: 400, Mode.CAR: 900})
FLEET_BATCH_COUNTS = frozendict({Mode.BICYCLE: 300, Mode.SCOOTER: 80, Mode.CAR: 160})
EPOCH_COUNT = 40
_FIRST_SEED = 1_000_000
"""Benchmarks and tests use small seeds, so their data is disjoint from the training data."""

_FIRST_WIDTH, _CODE_WIDTH, _SETUP_WIDTH, _MIXED_WIDTH, _LAST_WIDTH = 48, 32, 48, 64, 40
_INITIAL_LOG_SD = -1.8
_BATCHES_PER_MINIBATCH = 8
_RIDE_INDEX_STRIDE = 1000
"""Exceeds the number of rides in any `TrainingBatch`."""
_WEIGHT_DECAY, _MAX_LEARNING_RATE, _WARMUP_FRACTION, _MAX_GRADIENT_NORM = 0.1, 4e-3, 0.1, 1.0
_INPUT_NOISE_SD = 0.1
"""Data augmentation: a random offset on the inputs of each ride, since no real response is ideal."""

_POOLED_LOSS_WEIGHT = 0.8
"""The weight of the error of the mean over riders, against that of single passes. A loss on single passes
alone would shrink each towards the prior mean, and that bias would not average out."""
_SCALE_LOSS_WEIGHT = 0.5
_VIBRATION_LOSS_WEIGHT = 0.4
_HUBER_DELTA = 0.25
_MAX_LOG_RESIDUAL = 0.8
_SETUP_LIKELIHOOD_WEIGHT = 0.3
_ERROR_LOSS_WEIGHT, _LIKELIHOOD_LOSS_WEIGHT = 10, 0.15


class _Minibatch(NamedTuple):
    """The tensors of several `TrainingBatch` values. `is_same_batch` has shape (rides, rides)."""

    inputs: band_network.RegressorInputs
    section: Any
    truth: Any
    sample_weight: Any
    is_same_batch: Any


def rebuild_models(labelled_directory: Path) -> None:
    """Retrain the built-in models. `labelled_directory` is unused, as no real ride has a surveyed IRI."""
    if find_spec("torch") is None:
        raise UsageError(
            "Training the roughness networks needs PyTorch. In geoannot's directory: pip install '.[deep]'"
        )
    network = load_network(DEMO_EXTRACT)
    for family, modes in band_network.FAMILIES.items():
        batches = [
            *(generate_synthetic_batches(m) + simulate_fleet_batches(m, network, FLEET_BATCH_COUNTS[m]))
            for m in modes
        ]
        save_weights(family, fit_weights(batches), batches)


def generate_synthetic_batches(mode: Mode) -> list[TrainingBatch]:
    """Generate the domain-randomised training data of `mode`."""
    seed = _FIRST_SEED + list(Mode).index(mode)
    return [
        generate_synthetic_batch(mode, np.random.default_rng([seed, index]))
        for index in range(SYNTHETIC_BATCH_COUNTS[mode])
    ]


def simulate_fleet_batches(mode: Mode, network: Network, fleet_count: int) -> list[TrainingBatch]:
    """Simulate small fleets of `mode` with the training ranges, then preprocess and match their rides."""
    batches = []
    for index in range(fleet_count):
        seed = _FIRST_SEED + 10_000 * list(Mode).index(mode) + index
        fleet = plan_fleet(
            network, riders=8, rides_per_rider=1, mode=mode, seed=seed, minutes=4, radius_m=250
        )
        rides = [
            (r.plan.rider, create_ride_from_columns(r.columns, file=r.plan.file, mode=mode)) for r in fleet
        ]
        passes = Passes.from_rides(
            [(rider, compute_route_passes(match(ride, network))) for rider, ride in rides]
        )
        passes = passes.take(np.isin(passes.section, fleet.sections))
        truth = np.log([fleet.truth[name].to_numpy() for name in ("iri_m_per_km", "vibration_m_s2")]).T
        batches.append(TrainingBatch(passes, truth[np.searchsorted(fleet.sections, passes.section)]))
    return batches


def save_weights(family: str, weights: Columns, batches: Sequence[TrainingBatch]) -> None:
    """Write `weights`, trained on `batches`, into the package as the built-in model of `family`."""
    metadata = {"rides": sum(len(np.unique(batch.passes.ride)) for batch in batches), "simulated": True}
    model = ModelFile(method="crowd", arrays=weights, metadata=metadata)
    model.save(band_network.MODEL_DIRECTORY / f"{family}.npz")


def fit_weights(batches: Sequence[TrainingBatch], *, epochs: int = EPOCH_COUNT) -> Columns:
    """Fit the weights of `band_network.evaluate_network` to `batches`, with AdamW and a one-cycle schedule.

    This requires PyTorch, from the extra ``deep``.
    """
    rng = np.random.default_rng(0)
    groups = np.array_split(rng.permutation(len(batches)), max(len(batches) // _BATCHES_PER_MINIBATCH, 1))
    minibatches = [_build_minibatch([batches[index] for index in group]) for group in groups]
    input_count = minibatches[0].inputs.features.shape[1]
    weights = {name: torch.tensor(values) for name, values in _initialize_weights(input_count, rng).items()}
    trainable = [weight.requires_grad_() for name, weight in weights.items() if name != "from_level"]
    optimizer = torch.optim.AdamW(trainable, weight_decay=_WEIGHT_DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _MAX_LEARNING_RATE, epochs * len(minibatches), pct_start=_WARMUP_FRACTION
    )
    for _ in range(epochs):
        for index in rng.permutation(len(minibatches)):
            optimizer.zero_grad()
            inputs = minibatches[index].inputs
            noise = torch.tensor(rng.standard_normal((len(inputs.log_ride_length), input_count), np.float32))
            inputs = inputs._replace(features=inputs.features + _INPUT_NOISE_SD * noise[inputs.ride])
            _compute_loss(band_network.evaluate_network(weights, inputs), minibatches[index]).backward()
            torch.nn.utils.clip_grad_norm_(trainable, _MAX_GRADIENT_NORM, foreach=True)
            optimizer.step()
            scheduler.step()
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def _initialize_weights(input_count: int, rng: np.random.Generator) -> Columns:
    layer_shapes = {
        "first": (input_count, _FIRST_WIDTH),
        "code": (_FIRST_WIDTH, _CODE_WIDTH),
        "setup": (_CODE_WIDTH, _SETUP_WIDTH),
        "mixed": (_CODE_WIDTH, _MIXED_WIDTH),
        "last": (_MIXED_WIDTH, _LAST_WIDTH),
        "out": (_LAST_WIDTH, 8),
    }
    projection_shapes = {
        "from_setup": (_SETUP_WIDTH, _MIXED_WIDTH),
        "from_before": (_CODE_WIDTH, _MIXED_WIDTH),
        "from_after": (_CODE_WIDTH, _MIXED_WIDTH),
        "from_shape": (input_count, _MIXED_WIDTH),
    }
    weights: dict[str, FloatArray] = {
        name: rng.normal(0, 0.8 * fan_in**-0.5, (fan_in, fan_out))
        for name, (fan_in, fan_out) in (layer_shapes | projection_shapes).items()
    }
    weights |= {f"{name}_bias": np.zeros(fan_out) for name, (_, fan_out) in layer_shapes.items()}
    weights |= {
        "size": np.zeros(_SETUP_WIDTH),
        "out": 0.1 * weights["out"],
        "out_bias": np.tile([0, *3 * [_INITIAL_LOG_SD]], 2),
        "from_level": np.tile([1.0, 0, 0, 0], 2),
    }
    return {name: weight.astype(np.float32) for name, weight in weights.items()}


def _build_minibatch(batches: Sequence[TrainingBatch]) -> _Minibatch:
    # Offset the indices, since the batches share neither rides nor sections.
    passes = Passes.concatenate(
        [
            replace(
                p,
                ride=p.ride + _RIDE_INDEX_STRIDE * index,
                section=p.section.astype(np.int64) + (index << 32),
            )
            for index, (p, _) in enumerate(batches)
        ]
    )
    rows = np.flatnonzero(band_network.has_regressor_features(passes))
    inputs = band_network.build_inputs(passes, rows)
    inputs = inputs._replace(ride_mean=inputs.ride_mean.toarray())
    truth = np.concatenate([batch.truth for batch in batches])[rows].astype(np.float32)
    # The loss is in logarithms but the target error is in m/km, so a rough section has a larger weight.
    sample_weight = (np.exp(truth[:, 0]).clip(1, 12) / 4) ** 0.4 * (passes.measured_m[rows] / 30).clip(0, 1)
    batch_index = np.unique(passes.ride[rows]) // _RIDE_INDEX_STRIDE
    return _Minibatch(
        inputs=band_network.RegressorInputs(*(torch.tensor(np.ascontiguousarray(array)) for array in inputs)),
        section=torch.tensor(np.unique(passes.section[rows], return_inverse=True)[1]),
        truth=torch.tensor(truth),
        sample_weight=torch.tensor(sample_weight),
        is_same_batch=torch.tensor(np.equal.outer(batch_index, batch_index).astype(np.float32)),
    )


def _compute_loss(outputs: Any, minibatch: _Minibatch) -> Any:
    """Add the pseudo-Huber loss of the values and the Gaussian negative log-likelihood of the variances."""
    value, log_noise_sd, log_systematic_sd, log_setup_sd = outputs.reshape(-1, 2, 4).unbind(2)
    error, section = value - minibatch.truth, minibatch.section
    ride, ride_mean, is_same_batch = (
        minibatch.inputs.ride,
        minibatch.inputs.ride_mean,
        minibatch.is_same_batch,
    )

    def sum_over_section(values: Any) -> Any:
        return torch.zeros(len(values), 2).index_add(0, section, values)[section]

    def compute_huber_loss(errors: Any) -> Any:
        quantity_weight = torch.tensor([1, _VIBRATION_LOSS_WEIGHT])
        return torch.sqrt(errors**2 + _HUBER_DELTA**2) * minibatch.sample_weight[:, None] * quantity_weight

    # The error that remains after consensus removes the ride offsets: that of the scale and of the section.
    precision, setup_variance = torch.exp(-2 * log_noise_sd), ride_mean @ torch.exp(2 * log_setup_sd)
    offset, ride_weight = ride_mean @ error, 1 / setup_variance.detach()
    scale_error = ((is_same_batch @ (ride_weight * offset)) / (is_same_batch @ ride_weight))[ride]
    calibrated_error = error - offset[ride] + scale_error
    pooled_error = sum_over_section(precision.detach() * calibrated_error) / sum_over_section(
        precision.detach()
    )
    error_loss = (
        _POOLED_LOSS_WEIGHT * compute_huber_loss(pooled_error)
        + (1 - _POOLED_LOSS_WEIGHT) * compute_huber_loss(error)
        + _SCALE_LOSS_WEIGHT * compute_huber_loss(scale_error)
    ).mean()

    # The likelihood of a one-way random-effects model, with the section as the random effect.
    offset = offset.detach()
    residual = (error.detach() - offset[ride]).clip(-_MAX_LOG_RESIDUAL, _MAX_LOG_RESIDUAL)
    total_precision, pass_count = sum_over_section(precision), sum_over_section(torch.ones_like(precision))
    section_residual = sum_over_section(precision * residual) / total_precision
    variance = sum_over_section(torch.exp(2 * log_systematic_sd)) / pass_count + 1 / total_precision
    within_loss = precision * (residual - section_residual) ** 2 + 2 * log_noise_sd
    between_loss = (torch.log(total_precision * variance) + section_residual**2 / variance) / pass_count
    section_loss = (within_loss + between_loss).mean()
    setup_loss = (offset**2 / setup_variance + torch.log(setup_variance)).mean()
    likelihood_loss = section_loss + _SETUP_LIKELIHOOD_WEIGHT * setup_loss
    return _ERROR_LOSS_WEIGHT * error_loss + _LIKELIHOOD_LOSS_WEIGHT * likelihood_loss
