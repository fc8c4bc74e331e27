"""Synthetic longitudinal road profiles. An edge's profile depends only on the seed and its OSM data."""

import zlib
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.network import Network
from geoannot.core.osm_tags import FAMILY_OF, PAVED, SURFACE_OF, SURFACES
from geoannot.roughness import iso_2631, quarter_car
from geoannot.simulation.parameters import SURFACE_PARAMETERS, RoadRange, SurfaceParameters
from geoannot.simulation.speed_profile import generate_smooth_noise

STEP_M = 0.025
"""Sampling interval of a profile."""

LEAD_IN_STEPS = 800
"""A profile starts 20 m before its edge, so that the reference vehicles' initial transients decay."""

_MAX_WAVELENGTH_M = 60.0
_WAVINESS_STD = 0.25
_WEAR_CORRELATION_M = 30.0
_EDGE_SIDE_LOG_STD = 0.06
_SIDE_CORRELATION_M = 80.0
_COMMON_PAVEMENT_PROBABILITY = 0.6
_SURFACE_CHANGE_PROBABILITY = 0.06
_SURFACE_CHANGE_MIN_LENGTH_M = 80.0
_MAX_CACHED_STEPS = 12_000_000

# Prior probabilities of SURFACES on an untagged way, by highway tag.
_DEFAULT_SURFACE_PRIOR = (0.87, 0.07, 0.05, 0.01, 0.0, 0.0)
_SURFACE_PRIORS = frozendict(
    **dict.fromkeys(("track", "bridleway"), (0.15, 0.01, 0.01, 0.48, 0.1, 0.25)),
    **dict.fromkeys(("footway", "pedestrian", "living_street"), (0.42, 0.14, 0.36, 0.06, 0.01, 0.01)),
    **dict.fromkeys(("motorway", "trunk", "primary", "secondary"), (0.98, 0.02, 0.0, 0.0, 0.0, 0.0)),
    path=(0.3, 0.02, 0.08, 0.33, 0.07, 0.2),
    cycleway=(0.74, 0.01, 0.18, 0.07, 0.0, 0.0),
    service=(0.72, 0.05, 0.14, 0.08, 0.0, 0.01),
)
_IS_PAVED = np.array([surface in PAVED for surface in SURFACES])
_IRI_FACTOR_BY_HIGHWAY = frozendict(
    motorway=0.5, trunk=0.6, primary=0.8, secondary=0.85, service=1.15, track=1.1
)
_TEXTURE_FACTOR_BY_TAG = frozendict(compacted=0.8, fine_gravel=0.8, pebblestone=1.4, unhewn_cobblestone=1.4)


class EdgeProfile(NamedTuple):
    """Slope components along the central wheel track of an edge, at each `STEP_M`, including the lead-in.

    Attributes
    ----------
    waves
        The component common to all wheel tracks: ISO 8608 waves, slab joints and trenches.
    texture, potholes
        The components that differ between wheel tracks.
    surface
        Index into `SURFACES` at each step.
    forward_log_gain
        Logarithm of the roughness of the street's forward side relative to its centre, at each step. That of
        the backward side is its negative.
    """

    waves: FloatArray
    texture: FloatArray
    potholes: FloatArray
    surface: IntArray
    forward_log_gain: FloatArray


class _Spectra(NamedTuple):
    """Functions of the wavenumber at each bin of a real FFT."""

    log_cycles_per_m: FloatArray
    iri_power_gain: FloatArray
    vibration_gain_m_s2: FloatArray


@dataclass
class RoadProfiles:
    """The profiles of all edges of `network`, generated on demand and held in an LRU cache."""

    network: Network
    seed: int
    road_range: RoadRange
    wrong_tag_fraction: float
    _cache: OrderedDict[int, EdgeProfile] = field(default_factory=OrderedDict, repr=False)
    _cached_step_count: int = 0

    def get_profile(self, edge: int) -> EdgeProfile:
        """Return the profile of `edge`."""
        if edge not in self._cache:
            while self._cached_step_count > _MAX_CACHED_STEPS:
                self._cached_step_count -= len(self._cache.popitem(last=False)[1].waves)
            self._cache[edge] = self._generate_profile(edge)
            self._cached_step_count += len(self._cache[edge].waves)
        self._cache.move_to_end(edge)
        return self._cache[edge]

    def draw_wheel_track(
        self, edge: int, forward: bool, rng: np.random.Generator
    ) -> tuple[FloatArray, IntArray]:
        """Draw the slope and the surface index under one traversal of `edge`, in the direction of travel."""
        profile = self.get_profile(edge)
        adjacent_weight, pothole_draw, shift_draw = rng.random(3).tolist()
        sign = 1 if forward else -1
        # The texture shifted by 0.5 to 2.5 m serves as the texture of the adjacent wheel track.
        shift = int(20 + 80 * shift_draw)
        adjacent = np.concatenate([profile.texture[:shift], profile.texture[:-shift]])
        slope = (
            profile.waves + (1 - adjacent_weight) ** 0.5 * profile.texture + adjacent_weight**0.5 * adjacent
        )
        slope += min(max(2.5 * pothole_draw - 0.75, 0), 1) * profile.potholes  # riders avoid some potholes
        slope *= sign * np.exp(sign * profile.forward_log_gain + 0.05 * rng.standard_normal())
        return slope[LEAD_IN_STEPS:][::sign], profile.surface[LEAD_IN_STEPS:][::sign]

    def compute_truth(
        self, edge: int, *, forward: bool | None = None
    ) -> tuple[FloatArray, FloatArray, IntArray]:
        """Compute the true IRI, vibration and midpoint surface index of each section of `edge`.

        They are those of the centre, or of the side that is ridden in the direction `forward`.
        """
        profile = self.get_profile(edge)
        slope = profile.waves + profile.texture + profile.potholes
        if forward is not None:
            slope *= np.exp(profile.forward_log_gain if forward else -profile.forward_log_gain)
        section_count = self.network.edge_sections[edge + 1] - self.network.edge_sections[edge]
        bounds = np.linspace(LEAD_IN_STEPS, len(slope), section_count + 1).astype(np.int64)
        height_m = np.append(0, np.cumsum(slope, dtype=np.float64)) * STEP_M
        iri = quarter_car.compute_iri_m_per_km(np.arange(len(height_m)) * STEP_M, height_m, bounds * STEP_M)
        size = _select_fft_size(len(slope) + LEAD_IN_STEPS // 4)
        # Mirror padding avoids a discontinuity at the end of the edge.
        padded = np.concatenate([slope, slope[::-1], slope])[:size]
        response = irfft(rfft(padded, size) * _compute_spectra(size).vibration_gain_m_s2, size)[: len(slope)]
        vibration = np.sqrt(np.add.reduceat(response**2, bounds[:-1]) / np.diff(bounds))
        return iri, vibration, profile.surface[(bounds[:-1] + bounds[1:]) // 2]

    def _generate_profile(self, edge: int) -> EdgeProfile:
        network = self.network
        way_row = int(network.edge_way[edge])
        way_id, name, highway, tag = (
            network.ways[column][way_row].as_py() for column in ("osm_way_id", "name", "highway", "surface")
        )
        first_nodes = network.node_id[network.edge_points[edge] :][:2].tolist()
        way_rng = np.random.default_rng([self.seed, 1, way_id % 2**64])
        edge_rng = np.random.default_rng(
            [self.seed, 2, way_id % 2**64, *(node % 2**64 for node in first_nodes)]
        )
        is_tag_wrong = way_rng.random() < self.wrong_tag_fraction
        # OSM splits a street into ways for many reasons, so most of its ways have the same pavement.
        if name and way_rng.random() < _COMMON_PAVEMENT_PROBABILITY:
            way_rng = np.random.default_rng([self.seed, 0, zlib.crc32(f"{highway} {name}".encode())])
        step_count = LEAD_IN_STEPS + max(round(network.length_m[edge] / STEP_M), 1)

        prior = np.array(_SURFACE_PRIORS.get(highway, _DEFAULT_SURFACE_PRIOR)) + 0.002
        surface = _select_surface(prior, tag, way_rng.random(), is_tag_wrong=is_tag_wrong)
        slopes = self._generate_slopes(surface, step_count, highway, tag, way_rng, edge_rng)
        surfaces = np.full(step_count, surface, np.int8)
        if (
            network.length_m[edge] > _SURFACE_CHANGE_MIN_LENGTH_M
            and edge_rng.random() < _SURFACE_CHANGE_PROBABILITY
        ):
            second = _sample_index(prior * (np.arange(len(SURFACES)) != surface), edge_rng.random())
            start = step_count - int(edge_rng.uniform(0.25, 0.5) * (step_count - LEAD_IN_STEPS))
            second_slopes = self._generate_slopes(second, step_count, highway, None, edge_rng, edge_rng)
            slopes[:, start:] = second_slopes[:, start:]
            surfaces[start:] = second
        forward_log_gain = np.full(step_count, _EDGE_SIDE_LOG_STD * edge_rng.standard_normal(), np.float32)
        if side_log_std := self.road_range.side_log_std:
            side_noise = generate_smooth_noise(step_count, _SIDE_CORRELATION_M / STEP_M, edge_rng)
            forward_log_gain += side_log_std * side_noise
        return EdgeProfile(slopes[0], slopes[1], slopes[2], surfaces, forward_log_gain)

    def _generate_slopes(
        self,
        surface: int,
        step_count: int,
        highway: str,
        tag: str | None,
        way_rng: np.random.Generator,
        edge_rng: np.random.Generator,
    ) -> FloatArray:
        """Return the slopes of the waves, the texture and the potholes as three rows.

        `way_rng` draws the parameters common to edges with the same pavement, and `edge_rng` the rest.
        """
        parameters, road_range = SURFACE_PARAMETERS[SURFACES[surface]], self.road_range
        age, waviness, coarseness = way_rng.standard_normal(3) + 0.3 * edge_rng.standard_normal(3)
        stone_length_m = road_range.stone_length_factor * way_rng.uniform(*parameters.stone_length_m)
        slab_m = way_rng.uniform(1.5, 5)
        has_slabs = SURFACES[surface] == "asphalt" and (way_rng.random() < 0.05 or "concrete" in (tag or ""))

        iri = road_range.iri_factor * _IRI_FACTOR_BY_HIGHWAY.get(highway, 1) * parameters.iri_m_per_km
        iri *= np.exp(parameters.log_iri_std * age)
        waviness = parameters.waviness + road_range.waviness_shift + _WAVINESS_STD * waviness
        # Texture also increases with age, but is only weakly correlated with the IRI.
        texture_m = parameters.texture_m * np.exp(0.15 * age + 0.25 * coarseness)
        texture_m *= road_range.texture_factor * _TEXTURE_FACTOR_BY_TAG.get(tag or "", 1)

        slopes = np.zeros((3, step_count), np.float32)
        slopes[0] = generate_iso_8608_slope(step_count, iri, waviness, edge_rng)
        slopes[1] = _generate_texture_slope(step_count, parameters, stone_length_m, texture_m, edge_rng)
        wear = generate_smooth_noise(step_count, _WEAR_CORRELATION_M / STEP_M, edge_rng)
        slopes[:2] *= np.exp(0.17 * wear.astype(np.float32))

        exposure_km = step_count * STEP_M / 1000 * road_range.defect_factor * np.exp(0.8 * age - 0.3)
        if has_slabs:
            joints = np.arange(edge_rng.uniform(0, slab_m), (step_count - 4) * STEP_M, slab_m) / STEP_M
            depths_m = edge_rng.uniform(1e-3, 4e-3, len(joints))
            _add_depressions(slopes[0], joints.astype(np.int64), 3, depths_m, 1.2e-3, edge_rng)
        # Trenches and manhole covers.
        for _ in range(edge_rng.poisson(6 * exposure_km) if SURFACES[surface] in PAVED else 0):
            width = int(edge_rng.uniform(0.4, 2) / STEP_M)
            starts = edge_rng.integers(step_count - width, size=1)
            _add_depressions(slopes[0], starts, width, edge_rng.normal(2e-3, 4e-3, 1), 1e-3, edge_rng)
        for _ in range(edge_rng.poisson(parameters.potholes_per_km * exposure_km)):
            width = int(edge_rng.uniform(0.25, 0.9) / STEP_M)
            start = edge_rng.integers(step_count - width)
            depth_m = edge_rng.uniform(0.02, 0.06) * width * STEP_M
            height_m = -depth_m * np.sin(np.linspace(0, np.pi, width + 1))
            slopes[2, start : start + width] += np.diff(height_m) / STEP_M
        return slopes


def generate_iso_8608_slope(
    step_count: int, iri_m_per_km: float, waviness: float, rng: np.random.Generator
) -> FloatArray:
    """Generate the slope of a Gaussian random profile with an ISO 8608 spectrum, by inverse FFT.

    The power spectral density of the height is proportional to ``wavenumber ** -waviness``, and is
    scaled so that the expected IRI is `iri_m_per_km`.
    """
    size = _select_fft_size(step_count)
    log_cycles_per_m, iri_power_gain, _ = _compute_spectra(size)
    amplitude = np.exp(np.float32(1 - waviness / 2) * log_cycles_per_m)
    amplitude[: int(size * STEP_M / _MAX_WAVELENGTH_M) + 1] = 0
    # The suspension stroke is Gaussian, so its mean absolute value is √(2/π) times its standard deviation.
    amplitude *= iri_m_per_km / 1000 * np.sqrt(np.pi / 2) * size / np.sqrt(4 * amplitude**2 @ iri_power_gain)
    noise = rng.standard_normal(2 * len(amplitude), np.float32).view(np.complex64)
    return irfft(noise * amplitude, size)[:step_count]


def _generate_texture_slope(
    step_count: int,
    parameters: SurfaceParameters,
    stone_length_m: float,
    texture_m: float,
    rng: np.random.Generator,
) -> FloatArray:
    """Generate the slope of stones with random heights.

    The height is piecewise constant between joints if `parameters.has_joints`, otherwise piecewise linear.
    """
    stone_count = int(1.3 * step_count * STEP_M / stone_length_m) + 10
    half_range = 0.12 if parameters.has_joints else 0.6
    ends = np.cumsum(rng.uniform(1 - half_range, 1 + half_range, stone_count)) * stone_length_m / STEP_M
    # Stones settle and scatter in patches of 1 to 2 m.
    envelope = np.exp(0.35 * generate_smooth_noise(stone_count, 1.5 / stone_length_m, rng) - 0.35**2)
    height_m = texture_m * envelope * rng.standard_normal(stone_count)
    if not parameters.has_joints:
        return np.diff(np.interp(np.arange(step_count + 1), ends, height_m)) / STEP_M
    joints = ends.astype(np.int64)
    # A wheel bridges a joint, so the effective depth of a joint is only about `texture_m`.
    rise_m = np.bincount(joints, np.diff(height_m, prepend=0) + texture_m, step_count + 1)[:step_count]
    drop_m = np.bincount(joints, minlength=step_count + 1)[1 : step_count + 1] * texture_m
    return (rise_m - drop_m) / STEP_M


def _add_depressions(
    slope: FloatArray,
    starts: IntArray,
    width: int,
    depth_m: FloatArray,
    offset_std_m: float,
    rng: np.random.Generator,
) -> None:
    """Add rectangular depressions of `width` steps to `slope` in place.

    The height after each differs from the height before it by a Gaussian offset of `offset_std_m`.
    """
    slope[starts] -= depth_m / STEP_M
    slope[starts + width] += (depth_m + offset_std_m * rng.standard_normal(len(starts))) / STEP_M


def _select_surface(prior: FloatArray, tag: str | None, quantile: float, *, is_tag_wrong: bool) -> int:
    """Sample from `prior` among the surfaces that match `tag`, or that contradict it if `is_tag_wrong`."""
    matches_tag = np.ones(len(SURFACES), bool)
    if tag in SURFACE_OF:
        matches_tag = np.array(SURFACES) == SURFACE_OF[tag]
    elif tag in FAMILY_OF:
        matches_tag = _IS_PAVED if FAMILY_OF[tag] == "paved" else ~_IS_PAVED
    mask = ~matches_tag if is_tag_wrong and tag in FAMILY_OF else matches_tag
    return _sample_index(prior * mask, quantile)


def _sample_index(weights: FloatArray, quantile: float) -> int:
    """Sample an index in proportion to `weights`, by inverse transform of `quantile` in [0, 1)."""
    return int(np.searchsorted(np.cumsum(weights), quantile * weights.sum(), "right"))


def _select_fft_size(step_count: int) -> int:
    """Round `step_count` up to 1 or 3/4 times a power of two, so that few spectra need caching."""
    size = 1 << max(step_count - 1, 2047).bit_length()
    return size * 3 // 4 if step_count <= size * 3 // 4 and size > 2048 else size


@cache
def _compute_spectra(fft_size: int) -> _Spectra:
    cycles_per_m = rfftfreq(fft_size, STEP_M).clip(1e-6)
    return _Spectra(
        np.log(cycles_per_m).astype(np.float32),
        (quarter_car.compute_frequency_response(cycles_per_m) ** 2).astype(np.float32),
        iso_2631.compute_response_m_s2(cycles_per_m).astype(np.float32),
    )
