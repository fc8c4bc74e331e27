"""The interface of vibration methods: extract window features, fit, and compute class log-likelihoods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from geoannot.core.arrays import BoolArray, Columns, FloatArray
from geoannot.core.passes import FRAME_S, MIN_RATE_HZ
from geoannot.core.ride import Motion, Ride
from geoannot.errors import GeoannotError, RideError
from geoannot.features.filter_bank import require_sample_rate
from geoannot.features.frames import Frames, extract_frames
from geoannot.features.gait import is_on_shin
from geoannot.settings import Mode
from geoannot.storage.model_file import ModelFile
from geoannot.surface.hmm import compute_local_mean, smooth_log_likelihoods


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowFeatures:
    """The features of one recording, with a row for each window.

    Attributes
    ----------
    time_s
        The window centres in increasing order, on the ride's clock.
    is_moving
        Whether the rider was moving.
    """

    time_s: FloatArray
    features: FloatArray
    is_moving: BoolArray
    rate_hz: float

    def select_moving_features(self) -> FloatArray:
        """Return the features of the windows with movement, or of all if none has movement."""
        return self.features[self.is_moving] if self.is_moving.any() else self.features


class LabelledWindows(NamedTuple):
    """One recording's windows and their class labels. An unlabelled window has the empty string."""

    rider: str
    windows: WindowFeatures
    labels: NDArray[Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """The input of `Method.fit`.

    Attributes
    ----------
    auxiliary_recordings
        Recordings from other types of vehicle, which a method may ignore.
    simulate_recordings
        Returns simulated bicycle recordings. Simulation is slow, so it runs only if a method calls this.
    """

    recordings: Sequence[LabelledWindows]
    auxiliary_recordings: Sequence[LabelledWindows]
    simulate_recordings: Callable[[], Sequence[LabelledWindows]]
    seed: int

    def require_classes(self) -> list[str]:
        """Return the sorted classes of `recordings`, or raise `GeoannotError` if there are fewer than 2."""
        classes = sorted(
            {str(label) for recording in self.recordings for label in {*recording.labels}} - {""}
        )
        if len(classes) < 2:
            raise GeoannotError(
                f"Training requires at least 2 classes, also with any one rider held out, got {classes}."
            )
        return classes

    def concatenate_labels(self) -> NDArray[np.str_]:
        """Return the label of every window of `recordings`."""
        return np.concatenate([recording.labels for recording in self.recordings]).astype(str)


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult:
    """The output of `Method.fit`, which training stores in a `ModelFile`."""

    classes: list[str]
    arrays: Columns = field(default_factory=dict)
    estimator: Any = None
    requires_shin_sensor: bool = False


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """An untrained classifier of vibration windows.

    Attributes
    ----------
    joins_sensors
        Whether the features of several sensors on one rider are concatenated.
    uses_temperature_scaling
        Whether training calibrates the probabilities on held-out riders.
    max_inverse_temperature
        The largest factor on the log-likelihoods that calibration may select.
    """

    uses_temperature_scaling: ClassVar[bool] = False
    max_inverse_temperature: ClassVar[float] = 2.0

    mode: Mode
    window_s: float
    joins_sensors: bool = False

    @abstractmethod
    def extract_features(self, ride: Ride) -> WindowFeatures:
        """Extract the window features of `ride`, or raise `RideError` if it has no usable window."""

    @abstractmethod
    def fit(self, training_set: TrainingSet) -> FitResult:
        """Estimate the model's parameters from `training_set`."""

    @abstractmethod
    def compute_log_likelihoods(self, file: ModelFile, windows: WindowFeatures) -> FloatArray:
        """Return an array of shape (windows, classes) for the `windows` of one recording."""

    def get_prior(self, classes: Sequence[str]) -> FloatArray:
        """Return the prior probability of each of `classes`."""
        return np.full(len(classes), 1 / len(classes))


@dataclass(frozen=True, eq=False)
class Model:
    """A method with its trained parameters."""

    method: Method
    file: ModelFile

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the probability columns."""
        return self.file.metadata["classes"]

    @property
    def inverse_temperature(self) -> float:
        """The factor on the log-likelihoods that calibrates the probabilities."""
        return self.file.metadata["sharpness"]

    def validate_recording(self, windows: WindowFeatures, *, sensors: Sequence[str] = ()) -> None:
        """Raise `RideError` unless `sensors` and the mount of `windows` match those used in training."""
        expected_sensors, requires_shin_sensor = self.file.metadata["sensors"], self.file.metadata["on_shin"]
        if list(sensors) != expected_sensors:
            raise RideError(
                "other_sensors",
                f"The recording has {_format_sensors(sensors)}, "
                f"but the model was trained on {_format_sensors(expected_sensors)}.",
            )
        if requires_shin_sensor and not is_on_shin(windows.features):
            raise RideError(
                "not_on_shin",
                "The model requires a sensor on the shin, but the recording's acceleration is too low.",
            )

    def predict_probabilities(self, windows: WindowFeatures, *, equal_priors: bool = False) -> FloatArray:
        """Predict the class probabilities of each of the `windows` of one recording."""
        log_prior = 0 if equal_priors else np.log(self.method.get_prior(self.classes))
        log_likelihoods = self.method.compute_log_likelihoods(self.file, windows)
        return softmax(self.inverse_temperature * log_likelihoods + log_prior, axis=1)


def _format_sensors(sensors: Sequence[str]) -> str:
    return ", ".join(f"NAME@{sensor}.csv" for sensor in sensors) or "one sensor, with no @ in its file name"


@dataclass(frozen=True, kw_only=True)
class FrameMethod(Method):
    """A method whose windows are the frames that roughness also uses, smoothed over time.

    Attributes
    ----------
    feature_extractor
        Returns a row of features for each frame, and a mask of the frames with movement.
    smoothing_half_width_s
        The half-width of the moving average of the features.
    mean_segment_duration_s
        The expected time between changes of surface.
    frame_weight
        The effective sample size of one frame.
    posterior_weight
        The weight of the hidden Markov model's posterior in the smoothed log-likelihoods.
    classifies_stationary_frames
        Whether a frame without movement is classified. Otherwise it takes the class of its neighbours.
    """

    uses_temperature_scaling: ClassVar[bool] = True

    feature_extractor: Callable[[Motion, Frames], tuple[FloatArray, BoolArray]]
    smoothing_half_width_s: float
    mean_segment_duration_s: float
    frame_weight: float
    posterior_weight: float = 0.25
    classifies_stationary_frames: bool = False
    window_s: float = FRAME_S

    def extract_features(self, ride: Ride) -> WindowFeatures:
        motion = require_motion(ride)
        # A loose mount invalidates roughness, but the vibration still depends on the surface.
        frames = extract_frames(replace(ride, unsteady_s=()))
        if frames is None:
            raise create_no_window_error(self.window_s)
        return self.smooth_features(frames, *self.feature_extractor(motion, frames))

    def smooth_features(self, frames: Frames, features: FloatArray, is_moving: BoolArray) -> WindowFeatures:
        """Build the window features from the output of `feature_extractor` for `frames`."""
        is_valid = is_moving | self.classifies_stationary_frames
        return WindowFeatures(
            time_s=frames.time_s,
            features=compute_local_mean(
                features, frames.time_s, is_valid, half_width_s=self.smoothing_half_width_s
            ),
            is_moving=is_moving,
            rate_hz=frames.rate_hz,
        )

    @abstractmethod
    def compute_frame_log_likelihoods(self, file: ModelFile, windows: WindowFeatures) -> FloatArray:
        """Return the log-likelihoods of each of `windows`, before temporal smoothing."""

    def compute_log_likelihoods(self, file: ModelFile, windows: WindowFeatures) -> FloatArray:
        is_valid = windows.is_moving | self.classifies_stationary_frames
        return smooth_log_likelihoods(
            self.compute_frame_log_likelihoods(file, windows) * is_valid[:, None],
            windows.time_s,
            self.get_prior(file.metadata["classes"]),
            mean_duration_s=self.mean_segment_duration_s,
            window_weight=self.frame_weight,
            posterior_weight=self.posterior_weight,
        )


def require_motion(ride: Ride) -> Motion:
    """Return the motion of `ride`, or raise `RideError` if it is absent or sampled below `MIN_RATE_HZ`."""
    if ride.motion is None:
        raise RideError("no_motion", "The recording has no acceleration.")
    require_sample_rate(ride.motion, MIN_RATE_HZ)
    return ride.motion


def create_no_window_error(window_s: float) -> RideError:
    """Create the error for a recording that is too short, too fragmented or stationary."""
    return RideError(
        "no_window", f"The recording has no continuous {window_s:g} s of acceleration while moving."
    )


def get_labels_at(ride: Ride, time_s: FloatArray) -> NDArray[Any]:
    """Return the label of `ride` at each of the sorted `time_s`, in snake case, or the empty string."""
    labels = np.full(len(time_s), "", object)
    for start_s, end_s, text in ride.labels:
        labels[slice(*np.searchsorted(time_s, [start_s, end_s]))] = "_".join(text.lower().split())
    return labels
