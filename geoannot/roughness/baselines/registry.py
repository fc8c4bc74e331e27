"""The baseline methods by name. This module does not import scikit-learn."""

from typing import NamedTuple

_TRAIL_FEATURES = (
    *("bri", "rms_z", "rms_x", "rms_y", "max_z", "min_z", "sum_z"),
    *("speed", "speed_variance", "max_speed", "gyro_x", "gyro_y", "gyro_z", "pavement"),
)
_CAR_FEATURES = ("grms", "speed")


class BaselineMethod(NamedTuple):
    """A description for ``geoannot train``, and the input columns from `compute_pass_features`, in order."""

    description: str
    features: tuple[str, ...]


METHODS = frozendict(
    {
        "double-integration": BaselineMethod(
            "The Bicycle Roughness Index with a linear calibration", ("bri",)
        ),
        "whole-body-vibration": BaselineMethod("Vertical RMS with a fitted speed law", ("rms_z", "speed")),
        "trail-forest": BaselineMethod("The trail paper's random forest", _TRAIL_FEATURES),
        "trail-adaboost": BaselineMethod("The trail paper's AdaBoost", _TRAIL_FEATURES),
        "trail-boosting": BaselineMethod("The trail paper's gradient boosting", _TRAIL_FEATURES),
        "trail-hybrid": BaselineMethod(
            "A random forest that also uses the previous section, then an SVR",
            (*_TRAIL_FEATURES, "previous_bri", "previous_rms_z"),
        ),
        "car-linear": BaselineMethod("The car paper's linear regression on Grms and speed", _CAR_FEATURES),
        "car-tree": BaselineMethod("The car paper's unpruned tree", _CAR_FEATURES),
        "car-network": BaselineMethod("The car paper's neural network of two layers of four", _CAR_FEATURES),
        "car-forest": BaselineMethod("The car paper's forest of 200 trees", _CAR_FEATURES),
    }
)
