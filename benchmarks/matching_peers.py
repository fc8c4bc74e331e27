"""Adapters for other map matchers, with the best parameters found for them on the Aachen rides.

``match_tracks`` returns a list of line strings for each track, and the CPU time of the matching alone.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import shapely
lazy import valhalla
lazy from valhalla.utils import decode_polyline

from benchmarks.harness import measure_cpu_s
from benchmarks.matching_cases import load_cached_network
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_metres_per_degree_lon

FASTMM_PYTHON_VARIABLE = "GEOANNOT_FASTMM_PYTHON"
_FASTMM_SCRIPT = Path(__file__).with_name("matching_fastmm.py")
_HIGH_NOISE_M = 7  # each matcher has one set of parameters below this noise, and one above


class MatcherUnavailableError(Exception):
    """A matcher is not installed. The message states how to install it."""


class FastmmMatcher:
    """fastmm in a subprocess, with all highways in both directions and every fifth fix."""

    def __init__(self, extract, directory):
        self.python, self.directory = os.environ.get(FASTMM_PYTHON_VARIABLE) or sys.executable, directory
        command = [self.python, "-I", "-c", "import fastmm; print(fastmm.__version__)"]
        try:
            version = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError) as error:
            raise MatcherUnavailableError(
                f"fastmm is skipped: {self.python} cannot import it, and it has no build for Python 3.15. "
                f"Set {FASTMM_PYTHON_VARIABLE} to an older interpreter in which it is installed."
            ) from error
        self.name = f"fastmm {version}, every 5th fix"
        network = load_cached_network(extract)
        self.scale = np.array([compute_metres_per_degree_lon(network.lat.mean()), METRES_PER_DEGREE])
        lines_m = np.split(
            np.column_stack([network.lon, network.lat]) * self.scale, network.edge_points[1:-1]
        )
        self.graph = {
            "junctions": network.edge_junctions.tolist(),
            "lines": [line.tolist() for line in lines_m],
        }

    def match_tracks(self, tracks, noise_m):
        candidate_count, radius_m, error_m = (8, 20, 8) if noise_m < _HIGH_NOISE_M else (16, 40, 20)
        tracks_m = [np.column_stack([track.lon, track.lat]) * self.scale for track in tracks]
        request = self.graph | {
            "tracks": [points[np.r_[0 : len(points) - 1 : 5, -1]].tolist() for points in tracks_m],
            "options": {
                "max_candidates": candidate_count,
                "candidate_search_radius": radius_m,
                "gps_error": error_m,
            },
        }
        (self.directory / "request.json").write_text(json.dumps(request))
        subprocess.run(
            [self.python, "-I", _FASTMM_SCRIPT, self.directory], stdout=subprocess.DEVNULL, check=True
        )
        response = json.loads((self.directory / "response.json").read_text())
        lines = [
            [shapely.LineString(points / self.scale) for points in route if len(points) > 1]
            for route in response["routes"]
        ]
        return lines, response["cpu_s"]


class ValhallaMatcher:
    """Valhalla with its bicycle profile."""

    def __init__(self, extract, directory):
        if not find_spec("valhalla"):
            raise MatcherUnavailableError("Valhalla is skipped: install pyvalhalla to include it.")
        self.name = f"Valhalla {valhalla.__version__}"
        config = valhalla.get_config(tile_extract="", tile_dir=directory)
        config["mjolnir"]["concurrency"] = 1
        config_path = directory / "valhalla.json"
        config_path.write_text(json.dumps(config))
        tile_builder = Path(valhalla.__file__).parent / "bin" / "valhalla_build_tiles"
        subprocess.run([tile_builder, "-c", config_path, extract], check=True, capture_output=True)
        with _suppress_stdout():
            self.actor = valhalla.Actor(config_path)

    def match_tracks(self, tracks, noise_m):
        requests, responses = [self._build_request(track, noise_m) for track in tracks], []

        def send_requests():
            responses[:] = map(self._send_request, requests)

        with _suppress_stdout():
            cpu_s = measure_cpu_s(send_requests, repeat_count=1)
        routes = [
            decode_polyline(json.loads(response)["shape"]) if response else [] for response in responses
        ]
        return [[shapely.LineString(points)] if len(points) > 1 else [] for points in routes], cpu_s

    def _build_request(self, track, noise_m):
        radius_m, sigma_m, turn_penalty = (15, 4, 40) if noise_m < _HIGH_NOISE_M else (35, 10, 140)
        request = {
            "shape": [{"lon": lon, "lat": lat} for lon, lat in zip(track.lon, track.lat, strict=True)],
            "costing": "bicycle",
            "shape_match": "map_snap",
            "trace_options": {
                "search_radius": radius_m,
                "gps_accuracy": sigma_m,
                "turn_penalty_factor": turn_penalty,
            },
            "filters": {"attributes": ["shape", "edge.way_id"], "action": "include"},
        }
        return json.dumps(request)

    def _send_request(self, request):
        try:
            return self.actor.trace_attributes(request)
        except RuntimeError:  # no route was found
            return None


@contextmanager
def _suppress_stdout():
    """Redirect file descriptor 1, to which C++ libraries log, to the null device."""
    original_descriptor = os.dup(1)
    with Path(os.devnull).open("w") as null_device:
        os.dup2(null_device.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(original_descriptor, 1)
        os.close(original_descriptor)
