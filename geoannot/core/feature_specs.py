"""The declaration of every feature in `Windows.features` and `Passes.features`.

To add a feature, declare it here and return it from an extractor under the key ``spec.name``. Pooling,
caching and concatenation need no change.
"""

from dataclasses import dataclass
from enum import Enum, auto

from geoannot.core.osm_tags import SURFACES


class Aggregation(Enum):
    """How the window values of a feature are pooled into a pass. NaN values are ignored."""

    MEAN = auto()
    """The mean, weighted by distance."""
    MAX = auto()


@dataclass(frozen=True)
class FeatureSpec:
    """The name, shape and pooling of a float32 feature.

    Attributes
    ----------
    name
        The key in `Windows.features` and `Passes.features`.
    columns
        The names along the last axis. Empty for a scalar feature, which has shape (rows,).
    aggregation
        How windows are pooled into a pass.
    """

    name: str
    columns: tuple[str, ...] = ()
    aggregation: Aggregation = Aggregation.MEAN

    def get_column_index(self, column: str) -> int:
        """Return the index of `column` along the last axis."""
        if column not in self.columns:
            raise ValueError(f"column must be one of {self.columns} for {self.name}, got {column!r}.")
        return self.columns.index(column)


def _number_columns(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}_{index}" for index in range(count))


# From `features.roughness`. Bands are in order of increasing wavenumber.
BAND_CURVATURE = FeatureSpec("band_curvature", _number_columns("band", 13))
"""The RMS curvature (1/m) in each band of `BAND_EDGES_PER_M`; NaN above the Nyquist frequency."""
BROADBAND_CURVATURE = FeatureSpec("broadband_curvature", _number_columns("band", 7))
"""The RMS curvature (1/m) in each low-frequency band, with spectral peaks such as pedalling suppressed."""
PITCH_CURVATURE = FeatureSpec("pitch_curvature", BROADBAND_CURVATURE.columns)
"""`BROADBAND_CURVATURE` estimated from the pitch rate. Only two-wheelers with a gyroscope have it."""
SIGNAL_STATISTICS = FeatureSpec(
    "signal_statistics", ("rms_m_s2", "mean_to_rms", "clipped_fraction", "rate_hz")
)
"""Statistics of the vertical acceleration. The mean magnitude over the RMS is low for isolated impacts."""
BROADBAND_LEVEL = FeatureSpec("broadband_level", ("magnitude_m_s2", "high_frequency_fraction"))
"""The mean magnitude of the vibration, which depends on neither the sample rate nor gravity, and the fraction
of the vertical RMS near the Nyquist frequency, which indicates aliasing."""
WHEELBASE_ECHO = FeatureSpec("wheelbase_echo")
"""The cepstral amplitude at the wheelbase delay: 0 if the phone measures one wheel, 1 if both equally."""
ENVELOPE = FeatureSpec("envelope", ("mean_magnitude_m_s2",))
"""The magnitude of `BROADBAND_LEVEL`, which windows hold for each quarter of their step."""

# From `roughness.baselines.features`, only if a baseline method is selected.
BASELINE_BRI = FeatureSpec("baseline_bri")
"""The Bicycle Roughness Index (m/km)."""
BASELINE_MEAN_SQUARE = FeatureSpec("baseline_mean_square")
"""The mean square of the high-pass filtered vertical acceleration (m²/s⁴)."""
BASELINE_MEAN_MAGNITUDE = FeatureSpec("baseline_mean_magnitude")
"""The mean magnitude of the high-pass filtered vertical acceleration (m/s²)."""
BASELINE_VARIANCES = FeatureSpec("baseline_variances", ("accel_x", "accel_y", "gyro_x", "gyro_y", "gyro_z"))
"""The variance of each sensor axis; NaN for a missing gyroscope."""
BASELINE_SPEED_MOMENTS = FeatureSpec("baseline_speed_moments", ("speed_m_s", "squared_speed_m2_s2"))
"""The first two raw moments of the speed."""
BASELINE_MAXIMA = FeatureSpec(
    "baseline_maxima", ("upward_m_s2", "downward_m_s2", "speed_m_s"), Aggregation.MAX
)
"""The peak vertical acceleration in each direction, and the peak speed."""

# From `surface.inference`.
SURFACE_TEXTURE = FeatureSpec(
    "surface_texture",
    (*_number_columns("level", 8), *_number_columns("impulsiveness", 3), "peak", "modulation", "tonality"),
)
"""The output of `features.texture.extract_texture_features`, the input of the local classifier."""
SURFACE_PROBABILITIES = FeatureSpec("surface_probabilities", SURFACES)
"""The class probabilities of the surface classifier under uniform priors."""
SURFACE_LABEL = FeatureSpec("surface_label", SURFACES)
"""The one-hot label that the rider recorded; NaN where there is none."""
SIDEWALK_PROBABILITY = FeatureSpec("sidewalk_probability")
"""The probability of being on the sidewalk. `selection.sidewalks` sets it to 1 for walks beside a road."""

# From `pipeline.ride_stages`, only for a ride with the phone in a pocket.
POCKET_LENGTH = FeatureSpec("pocket_length")
"""The distance (m) covered in a pocket, with surface but no roughness features. Pooling sums it."""

# From `roughness.regressor`, for passes only.
_ESTIMATE_COLUMNS = ("log_value", "noise_variance", "systematic_variance", "setup_variance")
IRI_ESTIMATE = FeatureSpec("iri_estimate", _ESTIMATE_COLUMNS)
"""The IRI that one ride alone implies, as the fields of `PassEstimates`."""
VIBRATION_ESTIMATE = FeatureSpec("vibration_estimate", _ESTIMATE_COLUMNS)
"""The standard vibration that one ride alone implies, as the fields of `PassEstimates`."""
IRI_BAND_ESTIMATE = FeatureSpec("iri_band_estimate", _ESTIMATE_COLUMNS)
"""The IRI from wavelength bands, which refines `IRI_ESTIMATE`; NaN if the ride does not resolve them."""
VIBRATION_BAND_ESTIMATE = FeatureSpec("vibration_band_estimate", _ESTIMATE_COLUMNS)
"""The counterpart of `IRI_BAND_ESTIMATE` for `VIBRATION_ESTIMATE`."""

# From `selection.photos`, for passes only.
PHOTO_PROBABILITIES = FeatureSpec("photo_probabilities", SURFACES)
"""The class probabilities of the photos taken during a pass; NaN where there is none."""

FEATURE_SPECS = frozendict({spec.name: spec for spec in globals().values() if isinstance(spec, FeatureSpec)})
"""Every feature declared above, by name."""
