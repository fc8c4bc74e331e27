"""Pairing of real rides that are split into acceleration and a track, with an error added to one clock.

The reference is the ride's own clock, on which the GPS lags the accelerometer by about a second.
"""

from contextlib import suppress
from dataclasses import replace

from benchmarks.real.datasets import GUWAHATI, NEUKOELLN, load_rides
from geoannot.errors import RideError
from geoannot.preprocessing.dates import shift_motion
from geoannot.preprocessing.pairing import pair_recordings

CLOCK_ERRORS_S = (0, 8, 60)
TOLERANCE_S = 3.0


def list_held_out_rides():
    """Return the rides other than those that chose the thresholds: every sixth, and Guwahati's first two."""
    neukoelln = [ride for index, ride in enumerate(load_rides(NEUKOELLN).values()) if index % 6]
    rides = neukoelln + list(load_rides(GUWAHATI).values())[2:]
    return [ride for ride in rides if ride.motion and len(ride.track) > 1]


def measure_residual_s(ride, clock_error_s):
    """Return the clock error that remains after pairing, or None if the pair is refused."""
    motion = replace(shift_motion(ride, clock_error_s), format="plain")
    with suppress(RideError):
        paired, _ = pair_recordings(motion, [replace(ride, motion=None, format="gpx")])
        return abs(paired.motion.time_s[0] - ride.motion.time_s[0])
    return None


def measure_rows():
    """Count the pairs that are aligned, misaligned and refused. The baseline trusts both clocks."""
    rides, rows = list_held_out_rides(), []
    for clock_error_s in CLOCK_ERRORS_S:
        residuals_s = [measure_residual_s(ride, clock_error_s) for ride in rides]
        accepted_s = [residual_s for residual_s in residuals_s if residual_s is not None]
        aligned_count = sum(residual_s <= TOLERANCE_S for residual_s in accepted_s)
        rows.append(
            {
                "data": "Neukölln and Guwahati",
                "measure": f"pairs aligned / misaligned / refused, clock off by {clock_error_s} s",
                "geoannot": f"{aligned_count} / {len(accepted_s) - aligned_count} / "
                f"{len(rides) - len(accepted_s)}",
                "baseline": f"0 / {len(rides)} / 0" if clock_error_s else f"{len(rides)} / 0 / 0",
                "goal": "none misaligned",
                "held out": "rides",
            }
        )
    return rows
