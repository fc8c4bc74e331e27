"""Compare simulated with real vibration: ``python -m benchmarks.realism [PLOT.png]``.

Both pass through the same preprocessing and frame extraction. The real recordings have no speed, so the
comparison is of the measured acceleration by rider and surface.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from benchmarks.harness import SHARED_DATA, print_table
from geoannot.core.osm_tags import SURFACE_OF, SURFACES
from geoannot.core.passes import FRAME_S
from geoannot.features.frames import BIN_HZ, FREQUENCIES_HZ, extract_frames
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.preprocessing import create_ride_from_columns, read_ride
from geoannot.settings import Mode
from geoannot.simulation.fleet import plan_fleet

# The data sets do not state the mount location. The Lüneburg phones are taken to be in pockets, because
# they swing once per pedal revolution and have no energy above 20 Hz.
REAL = {
    "on the bicycle": ("bicycle/sensebox-a", "bicycle/sensebox-b"),
    "in a pocket": ("bicycle/lueneburg-a", "bicycle/lueneburg-b", "bicycle/lueneburg-c"),
    "on a scooter": ("scooter/day-02-01", "scooter/day-02-05"),
}
SIMULATED = {
    "on the bicycle": [{"place": "handlebar", "riders": 28}, {"place": "rack", "riders": 12}],
    "in a pocket": [{"place": "pocket", "riders": 40}],
    "on a scooter": [{"mode": Mode.SCOOTER, "riders": 30}],
}
BANDS_HZ = ((0.5, 2), (2, 5), (5, 10), (10, 20), (20, 40))
MIN_FRAME_COUNT = 20


class VibrationStatistics(NamedTuple):
    """Medians over the frames of one rider on one surface, and the standard deviation of their log RMS."""

    density: np.ndarray
    band_m_s2: np.ndarray
    rms_m_s2: float
    kurtosis: float
    log_rms_std: float


def compute_statistics(rides):
    """Return statistics by surface and rider. `rides` yields (rider, frames, surface of each frame)."""
    rows = defaultdict(list)
    for rider, frames, surfaces in rides:
        variance = frames.vertical_m_s2.var(axis=1)
        kurtosis = (frames.vertical_m_s2**4).mean(axis=1) / variance**2
        table = np.column_stack([np.sqrt(variance), kurtosis, frames.power_m2_s4])
        for surface in set(surfaces) - {None}:
            rows[surface, rider].append(table[(surfaces == surface) & (variance > 0.09)])  # moving
    by_surface = defaultdict(dict)
    for (surface, rider), parts in rows.items():
        rms, kurtosis, power = np.split(np.concatenate(parts), [1, 2], axis=1)
        if len(rms) >= MIN_FRAME_COUNT:
            bands = [power[:, int(low / BIN_HZ) : int(high / BIN_HZ)].sum(axis=1) for low, high in BANDS_HZ]
            by_surface[surface][rider] = VibrationStatistics(
                density=np.median(power, axis=0) / BIN_HZ / np.log(2),
                band_m_s2=np.sqrt(np.median(bands, axis=1)),
                rms_m_s2=float(np.median(rms)),
                kurtosis=float(np.median(kurtosis)),
                log_rms_std=float(np.log(rms).std()),
            )
    return by_surface


def read_real_frames(directories):
    for directory in directories:
        for path in sorted((SHARED_DATA / "labelled" / directory).glob("*.csv.gz")):
            ride = read_ride(path)
            if frames := extract_frames(replace(ride, unsteady_s=())):
                surfaces = np.full(len(frames), None)
                for start_s, end_s, text in ride.labels:
                    is_inside = frames.time_s >= start_s + FRAME_S / 2
                    is_inside &= frames.time_s <= end_s - FRAME_S / 2
                    surfaces[is_inside] = "asphalt" if text == "road" else SURFACE_OF.get(text)
                yield directory, frames, surfaces


def simulate_frames(network, fleets):
    for seed, options in enumerate(fleets):
        for recording in plan_fleet(network, rides_per_rider=1, rate_hz=200, seed=seed, **options):
            ride = create_ride_from_columns(
                recording.columns, file=recording.plan.file, mode=recording.plan.setup.mode
            )
            frames = extract_frames(replace(ride, unsteady_s=()))
            ends = np.searchsorted(recording.time_s, frames.time_s + np.array([[-0.5], [0.5]]) * FRAME_S)
            first, last = recording.surface.take(ends, mode="clip")
            surfaces = np.where(first == last, np.array(SURFACES)[first], None)
            yield (seed, recording.plan.rider), frames, surfaces


def load_randomized_network():
    """Load Helsinki with random surface tags, so that each rider encounters each surface."""
    network = load_network(DEMO_EXTRACT)
    surfaces = np.random.default_rng(0).choice(SURFACES, len(network.ways))
    column = network.ways.column_names.index("surface")
    return replace(network, ways=network.ways.set_column(column, "surface", pa.array(surfaces)))


def compare_statistics(group, surface, real, simulated):
    def format_range(name, digits=1):
        low, median, high = np.percentile(
            [getattr(statistics, name) for statistics in simulated], [5, 50, 95]
        )
        return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"

    def format_values(name, digits=1):
        return ", ".join(f"{getattr(statistics, name):.{digits}f}" for statistics in real)

    low, high = np.percentile([statistics.band_m_s2 for statistics in simulated], [5, 95], axis=0)
    bands = np.array([statistics.band_m_s2 for statistics in real])
    return {
        "phone": group,
        "surface": surface,
        "RMS, real": format_values("rms_m_s2"),
        "RMS, simulated": format_range("rms_m_s2"),
        "kurtosis, real": format_values("kurtosis"),
        "kurtosis, simulated": format_range("kurtosis"),
        "bands inside": f"{((low <= bands) & (bands <= high)).sum()} of {bands.size}",
    }


def compute_dispersion(name, groups):
    """Return standard deviations of the log RMS, with mount locations weighted as in the real data."""
    between, within = [], []
    for surface in ("asphalt", "gravel"):
        weighted = [
            (np.log(statistics.rms_m_s2), len(REAL[group]) / len(groups[group][surface]))
            for group in ("on the bicycle", "in a pocket")
            for statistics in groups[group][surface].values()
        ]
        values, weights = np.array(weighted).T
        between.append(float(np.sqrt(np.cov(values, aweights=weights))))
    for group in groups.values():
        within += [statistics.log_rms_std for riders in group.values() for statistics in riders.values()]
    return {
        "": name,
        "between riders, asphalt": between[0],
        "between riders, gravel": between[1],
        "between one rider's frames": float(np.median(within)),
    }


def plot_spectra(pairs, path):
    figure = Figure(figsize=(13, 8.5), layout="constrained")
    grid = figure.subplots(3, 3, sharex=True, sharey=True)
    for axes, (group, surface, real, simulated) in zip(grid.flat, pairs, strict=True):
        low, median, high = np.percentile(
            [statistics.density[1:] for statistics in simulated], [5, 50, 95], axis=0
        )
        axes.fill_between(FREQUENCIES_HZ[1:], low, high, color="#9ecae1", label="simulated: 90% of riders")
        axes.loglog(FREQUENCIES_HZ[1:], median, color="#2171b5", label="simulated: median")
        for index, statistics in enumerate(real):
            label = None if index else "real: a line for each rider or day"
            axes.loglog(FREQUENCIES_HZ[1:], statistics.density[1:], color="#a63603", linewidth=1, label=label)
        axes.set(title=f"{surface.replace('_', ' ')}, {group}", ylim=(1e-5, 100), xlim=(0.5, 50))
        axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
        axes.grid(alpha=0.3)
    figure.supxlabel("Frequency (Hz)")
    figure.supylabel("Vertical acceleration, median density (m²/s⁴/Hz)")
    grid[0, 0].legend(loc="lower left")
    figure.savefig(path, dpi=90)


def main(plot_path=None):
    network = load_randomized_network()
    real = {group: compute_statistics(read_real_frames(directories)) for group, directories in REAL.items()}
    simulated = {group: compute_statistics(simulate_frames(network, SIMULATED[group])) for group in REAL}
    pairs = [
        (group, surface, list(real[group][surface].values()), list(simulated[group][surface].values()))
        for group in REAL
        for surface in SURFACES
        if real[group][surface]
    ]
    print_table(
        "Vertical acceleration in m/s², real and simulated", [compare_statistics(*pair) for pair in pairs]
    )
    print_table(
        "Spread of the log of the RMS",
        [compute_dispersion("real", real), compute_dispersion("simulated", simulated)],
    )
    if plot_path:
        plot_spectra(pairs, plot_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
