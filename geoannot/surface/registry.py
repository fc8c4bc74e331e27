"""The table of vibration methods, and loading their models. Implementations are imported lazily."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from geoannot.core.osm_tags import FAMILY_OF, SURFACE_OF
from geoannot.errors import UsageError
from geoannot.settings import Mode
lazy from geoannot.features.gait import extract_gait_features
lazy from geoannot.features.level_and_slope import extract_level_and_slope
lazy from geoannot.features.texture import extract_joint_features, extract_texture_features
lazy from geoannot.storage.model_file import ModelFile
lazy from geoannot.surface.base import Method, Model
lazy from geoannot.surface.baselines.bicycle import create_bicycle_baseline
lazy from geoannot.surface.baselines.scooter import create_scooter_baseline
lazy from geoannot.surface.baselines.walking import create_walking_baseline
lazy from geoannot.surface.discriminant import DiscriminantClassifier
lazy from geoannot.surface.level_mixture import LevelMixtureClassifier
lazy from geoannot.surface.mount_mixture import MountMixtureClassifier

BICYCLE, SCOOTER, WALK = "bicycle-surface", "scooter-sidewalk", "walk-surface"
LEVEL_MIXTURE = "bicycle-level-mixture"
BUILT_IN = frozendict({"bicycle": BICYCLE, "scooter": SCOOTER, "walk": WALK})
"""The name of the built-in model of each mode that has one."""

type _MethodFactory = Callable[[], Method]


@dataclass(frozen=True)
class MethodSpec:
    """A row of `METHODS`.

    Attributes
    ----------
    create_method
        Imports and returns the implementation, which extracts features, fits and predicts.
    class_by_label
        The class of each accepted training label. If it is None, every label is its own class.
    """

    description: str
    create_method: _MethodFactory
    class_by_label: Mapping[str, str] | None = None


_SCOOTER_ESTIMATOR_DESCRIPTIONS = frozendict(
    {
        "cnn": "a CNN; needs the extra `deep`",
        "lstm": "an LSTM; needs the extra `deep`",
        "lstm-cnn": "an LSTM, then a CNN; needs the extra `deep`",
        "svm": "a support vector machine",
        "forest": "a random forest",
    }
)

# Each factory is a lambda, because evaluating a lazily imported name would import its module.
METHODS = frozendict(
    {
        BICYCLE: MethodSpec(
            "Bicycle: six surfaces, from the level and the slope of the spectrum (the built-in model)",
            lambda: MountMixtureClassifier(
                mode=Mode.BICYCLE,
                feature_extractor=extract_level_and_slope,
                smoothing_half_width_s=2.5,
                mean_segment_duration_s=60,
                frame_weight=0.5,
                posterior_weight=0.1,
            ),
            SURFACE_OF,
        ),
        LEVEL_MIXTURE: MethodSpec(
            "Bicycle: six surfaces, from eight band levels; the built-in method of version 0.1.0",
            lambda: LevelMixtureClassifier(
                mode=Mode.BICYCLE,
                feature_extractor=extract_texture_features,
                smoothing_half_width_s=2.5,
                mean_segment_duration_s=120,
                frame_weight=0.25,
            ),
            SURFACE_OF,
        ),
        "bicycle-forest": MethodSpec(
            "Bicycle paper: six surfaces, from six features and a random forest",
            lambda: create_bicycle_baseline(),
            SURFACE_OF,
        ),
        "bicycle-forest-road": MethodSpec(
            "Bicycle paper: paved or unpaved, from six features and a random forest",
            lambda: create_bicycle_baseline(),
            FAMILY_OF,
        ),
        SCOOTER: MethodSpec(
            "Scooter: road or sidewalk, from the impulses at slab joints (the built-in model)",
            lambda: DiscriminantClassifier(
                mode=Mode.SCOOTER,
                feature_extractor=extract_joint_features,
                smoothing_half_width_s=2.5,
                mean_segment_duration_s=120,
                frame_weight=0.06,
                centring_fraction=0,
                shrinkage=0.9,
            ),
        ),
        **{
            f"scooter-{estimator}-{window_s}s": MethodSpec(
                f"Scooter paper: {window_s} s of signal and {description}",
                partial(lambda *arguments: create_scooter_baseline(*arguments), estimator, window_s),
            )
            for estimator, description in _SCOOTER_ESTIMATOR_DESCRIPTIONS.items()
            for window_s in (1, 2, 3)
        },
        WALK: MethodSpec(
            "Walking: hard ground, grass or steps, from the stride at the shin (the built-in model)",
            lambda: DiscriminantClassifier(
                mode=Mode.WALK,
                feature_extractor=extract_gait_features,
                smoothing_half_width_s=1.5,
                mean_segment_duration_s=20,
                frame_weight=0.5,
                classifies_stationary_frames=True,
                centring_fraction=0.5,
                shrinkage=0.1,
                checks_shin_mount=True,
            ),
        ),
        "walk-network": MethodSpec(
            "Walking paper: 15 features for each sensor and a network; needs the extra `deep`",
            lambda: create_walking_baseline(),
        ),
    }
)

BUILT_IN_DIRECTORY = Path(__file__).with_name("models")


@cache
def get_method(name: str) -> Method:
    """Return the implementation of `name`, which is a key of `METHODS`."""
    return METHODS[name].create_method()


def load_model(model: str) -> Model:
    """Load `model`, which is a method name or the path of a file that ``geoannot train`` wrote.

    A baseline has no built-in model, so its name refers to the file that ``train`` writes by default.

    Raises
    ------
    UsageError
        If the file does not exist or is not a vibration model.
    """
    path = Path(model)
    if model in METHODS:
        path = (BUILT_IN_DIRECTORY if model in BUILT_IN.values() else Path()) / f"{model}.npz"
    if path.is_file():
        return _load_cached_model(path.resolve(), path.stat().st_mtime_ns)
    if model in METHODS:
        raise UsageError(
            f"The file {path} does not exist. Create it with `geoannot train {model} LABELLED_DIRECTORY`."
        )
    raise UsageError(f"The model {model} is neither a file nor a method. `geoannot train` lists the methods.")


@cache
def _load_cached_model(path: Path, _mtime_ns: int) -> Model:
    file = ModelFile.load(path)
    if file.method not in METHODS:
        raise UsageError(
            f"The file {path} contains a {file.method} model, which does not classify surfaces by vibration."
        )
    # Version 0.1.0 stored level mixtures under the name of the built-in method.
    is_level_mixture = file.method == BICYCLE and "setups" in file.arrays
    return Model(get_method(LEVEL_MIXTURE if is_level_mixture else file.method), file)
