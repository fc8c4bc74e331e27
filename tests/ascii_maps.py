"""Small street networks drawn in ASCII, and synthetic rides on them.

    ascii_map = AsciiMap('''
        A----B----C
             |
             D
    ''', {"ABC": {"name": "High Street"}, "BD": {"highway": "cycleway"}})

Each letter or digit is a node, and all other characters are ignored. The name of a way lists its nodes in
order. A way has ``highway=residential`` unless its tags override that, version 1, and the id 1, 2, ... in the
order provided. A letter that is in no way is a position off the network, which a ride can visit. A letter
that is in a way but not in the diagram is a node that the extract lacks.
"""

import tempfile
import textwrap
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np
import osmium

from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.ride import Clock, Ride, Track, Usable
from geoannot.osm import load_network
from geoannot.settings import Mode

START_S = 1_750_000_000.0  # 15 June 2025


class AsciiMap:
    """A network in which a character is `cell_m` wide and `row_m` high. `origin` is its top left corner."""

    def __init__(self, diagram, ways, *, cell_m=20.0, row_m=None, origin=(6.08, 50.77)):
        self.origin = origin
        self.ways = ways if isinstance(ways, dict) else {name: {} for name in ways}
        self.positions_m = {
            letter: (column * cell_m, -row * (row_m or cell_m))
            for row, line in enumerate(textwrap.dedent(diagram).strip("\n").splitlines())
            for column, letter in enumerate(line)
            if letter.isalnum()
        }

    def convert_to_lon_lat(self, east_m, north_m):
        """Convert `east_m` and `north_m` from the origin to a longitude and a latitude."""
        lon, lat = self.origin
        lon = lon + east_m / METRES_PER_DEGREE / np.cos(np.radians(lat))
        return (lon + 180) % 360 - 180, lat + north_m / METRES_PER_DEGREE

    def get_way_id(self, name):
        return list(self.ways).index(name) + 1

    def write_extract(self, path):
        """Write an OSM extract to `path`, in the format of its suffix, and return `path`."""
        with osmium.SimpleWriter(str(path), overwrite=True) as writer:
            for letter in sorted(set("".join(self.ways)) & set(self.positions_m)):
                location = self.convert_to_lon_lat(*self.positions_m[letter])
                writer.add_node(osmium.osm.mutable.Node(id=ord(letter), version=1, location=location))
            for name, tags in self.ways.items():
                nodes, tags = [ord(letter) for letter in name], {"highway": "residential", **tags}
                writer.add_way(
                    osmium.osm.mutable.Way(id=self.get_way_id(name), version=1, nodes=nodes, tags=tags)
                )
        return Path(path)

    @cached_property
    def network(self):
        with tempfile.TemporaryDirectory() as directory:
            return load_network(self.write_extract(Path(directory) / "ascii_map.osm"))

    def get_edge_index(self, ends):
        """Return the index of the edge from the first letter of `ends` to the last, in its way's order."""
        points, node_id = self.network.edge_points, self.network.node_id
        mask = (node_id[points[:-1]] == ord(ends[0])) & (node_id[points[1:] - 1] == ord(ends[-1]))
        return int(np.flatnonzero(mask)[0])

    def generate_track(
        self, letters, *, speed_m_s=5.0, rate_hz=1.0, noise_m=0.0, drift_s=10.0, stops_s=None, seed=0
    ):
        """Return the times, longitudes and latitudes of a ride in straight lines through `letters`.

        `stops_s` maps a letter to the duration of a stop there. The GPS error has the standard deviation
        `noise_m` on each axis, and the time constant `drift_s`.
        """
        waypoints_m, waypoint_times_s = [self.positions_m[letters[0]]], [0.0]
        for letter in letters:
            waypoint_m = self.positions_m[letter]
            arrival_s = waypoint_times_s[-1] + np.hypot(*np.subtract(waypoint_m, waypoints_m[-1])) / speed_m_s
            waypoints_m += [waypoint_m, waypoint_m]
            waypoint_times_s += [arrival_s, arrival_s + (stops_s or {}).get(letter, 0)]
        time_s = np.arange(0, waypoint_times_s[-1] + 1e-9, 1 / rate_hz)
        position_m = np.array(
            [np.interp(time_s, waypoint_times_s, axis) for axis in np.transpose(waypoints_m)]
        )
        error_m = generate_gps_error_m(time_s, noise_m=noise_m, drift_s=drift_s, seed=seed)
        return START_S + time_s, *self.convert_to_lon_lat(*(position_m + error_m))

    def generate_ride(self, letters, *, mode=Mode.BICYCLE, **options):
        """Return a ride without motion through `letters`. `options` are those of `generate_track`."""
        return create_ride(*self.generate_track(letters, **options), mode=mode)

    def write_track(self, path, letters):
        """Write a track through `letters`, with 2 m of error, to `path` as CSV. Return the fix count."""
        rows = [",".join(map(str, row)) for row in zip(*self.generate_track(letters, noise_m=2), strict=True)]
        path.write_text("\n".join(["time,lon,lat", *rows]))
        return len(rows)

    def sum_lengths_by_way(self, route):
        """Return the length in metres that `route` has on each way, by the way's name."""
        way_ids = self.network.get_way_column("osm_way_id", route.edge).to_pylist()
        lengths_m = Counter()
        for way_id, length_m in zip(way_ids, np.abs(route.to_m - route.from_m), strict=True):
            lengths_m[list(self.ways)[way_id - 1]] += float(length_m)
        return dict(lengths_m)


def generate_gps_error_m(time_s, *, noise_m, drift_s, seed):
    """Return east and north errors of a Gauss-Markov process, or white noise if `drift_s` is 0."""
    error_m = np.random.default_rng(seed).normal(0, noise_m, (len(time_s), 2))
    if noise_m and drift_s:
        for fix, decay_factor in enumerate(np.exp(-np.diff(time_s) / drift_s), 1):
            error_m[fix] = decay_factor * error_m[fix - 1] + np.sqrt(1 - decay_factor**2) * error_m[fix]
    return error_m.T


def create_ride(time_s, lon, lat, *, mode=Mode.BICYCLE, file="ride.csv", **track_fields):
    """Create a ride without motion, and without times if `time_s` is None."""
    missing = np.full(len(lon), np.nan)
    track_fields = {"speed_m_s": missing, "accuracy_m": missing, **track_fields}
    return Ride(
        file=file,
        format="table",
        mode=mode,
        clock=Clock.NONE if time_s is None else Clock.UTC,
        track=Track(time_s=missing if time_s is None else time_s, lon=lon, lat=lat, **track_fields),
        motion=None,
        usable=Usable.COVERAGE,
    )
