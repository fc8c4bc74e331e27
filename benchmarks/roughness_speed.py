"""Measure the CPU time of the roughness features and consensus. ``--full`` adds 10 million passes."""

import resource
import sys
import time

import numpy as np

from benchmarks.harness import measure_cpu_s, print_table
from geoannot.consensus.roughness.estimate import estimate_roughness
from geoannot.core.feature_specs import (
    BAND_CURVATURE,
    BROADBAND_CURVATURE,
    BROADBAND_LEVEL,
    ENVELOPE,
    PITCH_CURVATURE,
)
from geoannot.core.passes import Passes
from geoannot.features import roughness
from geoannot.features.frames import extract_frames
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.preprocessing import create_ride_from_columns
from geoannot.roughness.regressor import attach_pass_estimates
from geoannot.settings import Mode
from geoannot.simulation.fleet import plan_fleet
from geoannot.training.roughness.synthetic import build_straight_street, generate_synthetic_batch

PASSES_PER_RIDE, RIDES_PER_RIDER, PASSES_PER_SECTION = 100, 20, 20
SCALED_FEATURES = {
    spec.name for spec in (BAND_CURVATURE, BROADBAND_CURVATURE, PITCH_CURVATURE, BROADBAND_LEVEL, ENVELOPE)
}


def create_campaign(pass_count):
    """Create `pass_count` passes along one street: the worst case, as offsets must propagate end to end."""
    rng = np.random.default_rng(0)
    ride_count, section_count = pass_count // PASSES_PER_RIDE, pass_count // PASSES_PER_SECTION
    ride = np.arange(ride_count, dtype=np.int32).repeat(PASSES_PER_RIDE)
    home_section = rng.integers(section_count, size=ride_count // RIDES_PER_RIDER + 1).repeat(
        RIDES_PER_RIDER
    )[:ride_count]
    start = (home_section + rng.integers(-200, 200, ride_count)) % (section_count - PASSES_PER_RIDE)
    section = (start[:, None] + np.arange(PASSES_PER_RIDE)).ravel()
    log_amplitude = (
        rng.normal(0, 0.5, section_count)[section]
        + rng.normal(0, 0.2, ride_count)[ride]
        + rng.normal(0, 0.15, pass_count)
    )
    amplitude, ones = np.exp(log_amplitude, dtype=np.float32)[:, None], np.ones(pass_count, np.float32)
    median_features = {
        name: np.nanmedian(column, axis=0)
        for name, column in generate_synthetic_batch(Mode.BICYCLE, rng).passes.features.items()
    }
    passes = Passes(
        ride=ride,
        rider=ride // RIDES_PER_RIDER,
        mode=np.zeros(pass_count, np.int8),
        section=section,
        edge=(section // 4).astype(np.int32),
        forward=ones > 0,
        start_s=np.ones(pass_count),
        end_s=np.ones(pass_count),
        length_m=50 * ones,
        measured_m=50 * ones,
        speed_m_s=5 * ones,
        certainty=ones,
        features={
            name: row * (amplitude if name in SCALED_FEATURES else ones if row.ndim == 0 else ones[:, None])
            for name, row in median_features.items()
        },
    )
    return attach_pass_estimates(passes), build_straight_street(200.0 * np.arange(section_count // 4 + 2))


def measure_solver(pass_count):
    passes, network = create_campaign(pass_count)
    start_s = time.process_time()
    estimate_roughness(passes, network)
    return {
        "passes": f"{pass_count:,}",
        "CPU s": time.process_time() - start_s,
        "peak MB, the passes included": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def main():
    recording = plan_fleet(load_network(DEMO_EXTRACT), riders=1, rides_per_rider=1, rate_hz=100)[0]
    ride = create_ride_from_columns(recording.columns, file="ride.csv", mode=Mode.BICYCLE)
    frames = extract_frames(ride)
    row = {
        "frames": len(frames),
        "their spectra, ms": 1000 * measure_cpu_s(lambda: extract_frames(ride)),
        "roughness features, ms": 1000
        * measure_cpu_s(lambda: roughness.extract_roughness_features(ride, frames)),
    }
    print_table("Roughness features of one ride at 100 Hz", [row])
    measure_solver(10_000)  # triggers the JIT compilation
    pass_counts = [120_000, 1_000_000, *([10_000_000] if "--full" in sys.argv else [])]
    print_table(
        "The solve (target: 10 million passes in 60 s and 4 GB)",
        [measure_solver(pass_count) for pass_count in pass_counts],
    )


if __name__ == "__main__":
    main()
