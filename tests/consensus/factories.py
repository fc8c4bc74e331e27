"""Synthetic passes over a row of straight ways, with features of a configurable class separation."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from geoannot.core.arrays import expand_ranges
from geoannot.core.feature_specs import SIDEWALK_PROBABILITY, SIGNAL_STATISTICS, SURFACE_TEXTURE
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.network import WAYS_SCHEMA, Network
from geoannot.core.osm_tags import SURFACES
from geoannot.core.passes import MODES, Passes
from geoannot.settings import Mode

START_S = 1_750_000_000.0  # 15 June 2025, 15:06:40 UTC
PASS_S = 10.0


def create_network(surfaces, *, sections_per_way=2, tags=None):
    """Create a way with `tags` for each of `surfaces`, a tag or None, end to end along the equator."""
    count, length_m = len(surfaces), 50.0 * sections_per_way
    tags = {"highway": "residential", **(tags or {})}
    rows = [
        {"osm_way_id": way + 1, "highway": tags["highway"], "surface": surface, "tags": list(tags.items())}
        for way, surface in enumerate(surfaces)
    ]
    junctions = np.column_stack([np.arange(count), np.arange(count) + 1])
    return replace(
        Network.empty(),
        ways=pa.Table.from_pylist(rows, WAYS_SCHEMA),
        edge_way=np.arange(count),
        edge_junctions=junctions,
        edge_points=np.arange(count + 1) * 2,
        lon=junctions.ravel() * length_m / METRES_PER_DEGREE,
        lat=np.zeros(2 * count),
        node_id=junctions.ravel() + 1,
        along_m=np.tile([0, length_m], count),
    )


def create_passes(network, *, rider=0, ride=None, mode=Mode.BICYCLE, section=None, **features):
    """Create one ride over `section`, by default all. Each of `features` may be one row for all passes."""
    section = np.arange(network.edge_sections[-1]) if section is None else np.asarray(section)
    count = len(section)
    start_s = START_S + PASS_S * np.arange(count)

    def fill_column(value, dtype):
        return np.full(count, value, dtype)

    if SURFACE_TEXTURE.name in features:
        features.setdefault(SIGNAL_STATISTICS.name, create_signal_statistics(rate_hz=100))

    def broadcast_feature(name, value):
        shape = (count,) if name == SIDEWALK_PROBABILITY.name else (count, np.shape(value)[-1])
        return np.broadcast_to(value, shape).astype(np.float32)

    return Passes(
        ride=fill_column(rider if ride is None else ride, np.int32),
        rider=fill_column(rider, np.int32),
        mode=fill_column(MODES.index(mode), np.int8),
        section=section,
        edge=network.get_section_edges(section),
        forward=fill_column(True, bool),
        start_s=start_s,
        end_s=start_s + PASS_S,
        length_m=fill_column(50, np.float32),
        measured_m=fill_column(50 if features else 0, np.float32),
        speed_m_s=fill_column(5, np.float32),
        certainty=fill_column(1, np.float32),
        features={name: broadcast_feature(name, value) for name, value in features.items()},
    )


def create_signal_statistics(*, rate_hz):
    """Create a row of `SIGNAL_STATISTICS` in which only the sample rate is known."""
    return np.where(np.array(SIGNAL_STATISTICS.columns) == "rate_hz", rate_hz, np.nan)


def create_probabilities(surface, probability=0.9):
    """Create probabilities that give `surface` the `probability`; a row for each if `surface` is a list."""
    index = np.vectorize(SURFACES.index)(surface)
    return np.eye(6)[index] * (probability - (1 - probability) / 5) + (1 - probability) / 5


def create_tagged_network(
    way_count,
    *,
    seed,
    tagged_fraction=0.5,
    error_fraction=0.05,
    frequencies=(0.5, 0.15, 0.15, 0.12, 0.03, 0.05),
    sections_per_way=2,
):
    """Return a network with missing and wrong tags, and the true surface index of each way."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(6, way_count, p=frequencies)
    tag = np.where(rng.random(way_count) < error_fraction, rng.integers(6, size=way_count), truth)
    is_tagged = rng.random(way_count) < tagged_fraction
    return create_network(
        [SURFACES[t] if s else None for t, s in zip(tag, is_tagged, strict=True)],
        sections_per_way=sections_per_way,
    ), truth


def create_fleet_passes(
    network, truth, *, rider_count, seed, separation=1.0, mode=Mode.BICYCLE, ride_count=None, feature_count=12
):
    """Create passes whose built-in probabilities have the class `separation`, with informative features.

    Each rider rides every section once, unless `ride_count` requests that many rides of 60 sections.
    """
    rng = np.random.default_rng(seed)
    section_count = network.edge_sections[-1]
    starts = (
        np.zeros(rider_count, int)
        if ride_count is None
        else rng.integers(section_count - 60, size=ride_count)
    )
    ride, section = expand_ranges(starts, np.full(len(starts), section_count if ride_count is None else 60))
    way = network.get_section_edges(section)

    def draw_noise(columns):
        by_way, by_ride = (rng.normal(size=(count, columns)) for count in (len(truth), len(starts)))
        return 0.5 * by_way[way] + 0.4 * by_ride[ride] + 0.75 * rng.normal(size=(len(way), columns))

    centres = 3.2 * np.eye(6, feature_count)
    passes = create_passes(
        network,
        section=section,
        mode=mode,
        surface_probabilities=softmax(
            1.5 * (2.5 * separation * np.eye(6)[truth[way]] + draw_noise(6)), axis=1
        ),
        surface_texture=centres[truth[way]] + draw_noise(feature_count),
    )
    return replace(passes, ride=ride.astype(np.int32), rider=(ride % rider_count).astype(np.int32))
