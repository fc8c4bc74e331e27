"""Detect a phone that is not fixed to the vehicle, a change of its mount, and sensor clipping.

Signals are reduced to blocks of `BLOCK_S`. With gravity in the recording, any swing of the phone is detected.
Without it, only the periodic swing of a pocket on a bicycle is.
"""

from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray, find_runs
from geoannot.core.ride import GRAVITY_M_S2, Intervals, Motion, Problem, Track, is_in_intervals
from geoannot.core.timeseries import (
    close_gaps,
    compute_block_means,
    compute_block_size,
    compute_moving_average,
    estimate_median,
    find_intervals,
    format_duration,
    split_into_blocks,
)
from geoannot.preprocessing.orientation import BLOCK_S, compute_norms
from geoannot.preprocessing.pocket_detection import detect_damping, detect_leg_swing
from geoannot.settings import Mode

MAX_TILT_RATE_RAD_S = 0.24
"""A phone whose tilt oscillates faster than this for most of 10 s is not fixed to a frame."""
MAX_SWAY_M_S2 = 1.5
"""The equivalent limit on horizontal acceleration, which also includes steering and braking."""

_SWING_WINDOW_S = 10
_MIN_SWING_S = 2
_MIN_RECORDING_S = 4
_SMOOTHING_HALF_WIDTH_S = 2
_HIGH_PASS_HALF_WIDTH_S = 1

# Outside this range of its median tilt rate, a gyroscope is stuck or reports degrees.
_MIN_MEDIAN_TILT_RATE_RAD_S = 0.005
_MAX_MEDIAN_TILT_RATE_RAD_S = 4

# A weak swing: limits on the total and the horizontal sway as fractions of `MAX_SWAY_M_S2`, the window of the
# former, and the minimum ratio of the total sway to the RMS of the vertical acceleration.
_WEAK_SWING_TOTAL_FACTOR = 0.8
_WEAK_SWING_HORIZONTAL_FACTOR = 0.5
_WEAK_SWING_WINDOW_S = 30
_WEAK_SWING_MIN_RMS_RATIO = 0.4

_SWING_DILATION_S = 3
_MAX_COASTING_S = 45.0
_ALWAYS_LOOSE_FRACTION = 0.7
"""A phone that is loose for more than this fraction of the moving time is loose throughout."""
_MIN_REPORTED_LOOSE_S = 15

_LEG_SWING_WINDOW_S = 16
_RARE_LEG_SWING_WINDOW_S = 60
"""A swing that is rare in a recording must last longer, since a standing start also rocks a mount."""
_MIN_POCKET_SWING_FRACTION = 0.12
"""A loose phone is in a pocket, not in a hand, if it swings with the leg for this much of the time."""
_MIN_UNDAMPED_SWING_FRACTION = 0.3
"""A swing is rare below this fraction of a recording, unless the vibration is damped throughout."""
_MAX_POCKET_GAP_S = 20
_MIN_PEDALLING_SPEED_M_S = 3.0
"""A leg that mostly swings below this speed is walking or jogging, which shows no surface."""

_REMOUNT_ANGLE_DEGREES = 35.0
_REMOUNT_HALF_WIDTH_S = 3

_MIN_SENSOR_RANGE_M_S2 = 1.5 * GRAVITY_M_S2
_MAX_CLIPPED_FRACTION = 0.25
_CLIPPING_HALF_WIDTH_S = 1
# As fractions of an axis's extreme value: the lower bounds of the samples at that value, and of the tail.
_AT_LIMIT_FRACTION = 0.997
_TAIL_FRACTION = 0.94
_STANDARD_RANGE_TOLERANCE_OCTAVES = 0.02


class MountAssessment(NamedTuple):
    """The values of `Ride.unsteady_s` and `Ride.pocket_s`, and the problems that explain them."""

    unsteady_s: Intervals
    pocket_s: Intervals
    problems: list[Problem]


def assess_mount(motion: Motion, track: Track, mode: Mode, in_vehicle_s: Intervals = ()) -> MountAssessment:
    """Find the intervals of `motion` in which the phone was loose, was remounted, or clipped heavily.

    The bounce of a vehicle during `in_vehicle_s` is not taken for the swing of a leg.
    """
    block_size = compute_block_size(BLOCK_S, motion.rate_hz, len(motion))
    block_times_s = split_into_blocks(motion.time_s, block_size)
    is_unsteady, problems = np.zeros(len(block_times_s), bool), []

    is_clipped, limit_m_s2 = _detect_clipping(motion)
    if is_clipped is not None:
        clipped_fraction = split_into_blocks(is_clipped, block_size).mean(axis=1)
        is_unsteady |= _smooth_blocks(clipped_fraction, _CLIPPING_HALF_WIDTH_S) > _MAX_CLIPPED_FRACTION
        message = (
            f"The sensor clipped: {np.count_nonzero(is_clipped):,} samples are at its limit of "
            f"{limit_m_s2 / GRAVITY_M_S2:.1f} g, so the hardest bumps are underestimated."
        )
        problems.append(Problem("clipping", message))

    is_loose, is_pocket = np.zeros((2, len(block_times_s)), bool)
    # A walker's sensor always swings.
    if mode is not Mode.WALK and len(block_times_s) > _count_blocks(_MIN_RECORDING_S):
        time_s = block_times_s[:, 0]
        speed_m_s = track.interpolate_speed(time_s)
        is_moving = ~(speed_m_s < mode.min_speed_m_s)  # an unknown speed counts as moving
        is_swinging = np.zeros_like(is_moving)
        if motion.has_gravity:
            block_accel_m_s2 = compute_block_means(motion.accel_m_s2, block_size)
            vertical_axis = _smooth_blocks(block_accel_m_s2, _SMOOTHING_HALF_WIDTH_S)
            vertical_axis /= compute_norms(vertical_axis)
            is_swinging = _detect_swinging(motion, block_size, block_accel_m_s2, vertical_axis)
            is_unsteady |= _detect_remounting(vertical_axis)
        if mode is Mode.BICYCLE:
            speed_m_s[is_in_intervals(time_s, in_vehicle_s)] = 0
            is_loose, is_pocket = _detect_pocket(motion, time_s, speed_m_s, is_swinging)
            is_pocket &= ~is_unsteady
        elif is_swinging.any():
            is_loose = _extend_over_coasting(is_swinging, is_moving)
        problems += _describe_loose_phone(is_loose, is_pocket, is_moving)
    starts_s, ends_s = block_times_s[:, 0], block_times_s[:, -1]
    return MountAssessment(
        unsteady_s=find_intervals(is_unsteady | is_loose, starts_s, ends_s),
        pocket_s=find_intervals(is_pocket, starts_s, ends_s),
        problems=problems,
    )


def _detect_pocket(
    motion: Motion, time_s: FloatArray, speed_m_s: FloatArray, is_swinging: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Return the blocks at `time_s` with a loose phone on a bicycle, and those of them in a pocket.

    `is_swinging` marks the blocks that are already known to swing, periodically or not.
    """
    is_moving = ~(speed_m_s < Mode.BICYCLE.min_speed_m_s)
    leg_swing = detect_leg_swing(motion, time_s)
    has_leg_swing = leg_swing.is_detected & is_moving
    # Where a gyroscope and gravity show the tilt, a weak swing without it is only a rocking handlebar.
    has_tilt = motion.has_gravity and motion.gyro_rad_s is not None
    is_candidate = leg_swing.is_strong & is_moving if has_tilt else has_leg_swing
    window_s = _RARE_LEG_SWING_WINDOW_S
    if is_candidate.any():
        swing_fraction = is_candidate[is_moving].mean()
        if swing_fraction >= _MIN_UNDAMPED_SWING_FRACTION or (
            swing_fraction >= _MIN_POCKET_SWING_FRACTION
            and detect_damping(motion, time_s)[is_moving].mean() >= _ALWAYS_LOOSE_FRACTION
        ):
            window_s = _LEG_SWING_WINDOW_S
    is_swinging = is_swinging | _apply_majority_filter(is_candidate, window_s)
    is_loose = _extend_over_coasting(is_swinging, is_moving) if is_swinging.any() else is_swinging
    if not _select_pocket_runs(is_loose, has_leg_swing, is_moving).any():
        return is_loose, np.zeros_like(is_loose)

    # The body also damps the vibration during a long descent, when the leg is at rest.
    is_on_body = is_loose | leg_swing.is_possible | detect_damping(motion, time_s) | ~is_moving
    is_on_body = close_gaps(is_on_body, _count_blocks(_MAX_POCKET_GAP_S))
    is_loose = is_loose | _select_pocket_runs(is_on_body, has_leg_swing, is_moving)
    is_pocket = _select_pocket_runs(is_loose, leg_swing.is_periodic & is_moving, is_moving)
    is_on_foot = estimate_median(speed_m_s[leg_swing.is_detected]) < _MIN_PEDALLING_SPEED_M_S
    return is_loose, is_pocket & (not is_on_foot)


def _select_pocket_runs(is_loose: BoolArray, has_leg_swing: BoolArray, is_moving: BoolArray) -> BoolArray:
    """Return the runs of `is_loose` in which the phone moves with the leg."""
    is_pocket = np.zeros_like(is_loose)
    for start, end in zip(*find_runs(is_loose), strict=True):
        min_count = max(
            _MIN_POCKET_SWING_FRACTION * int(np.count_nonzero(is_moving[start:end])),
            _count_blocks(_LEG_SWING_WINDOW_S / 2),
        )
        is_pocket[start:end] = np.count_nonzero(has_leg_swing[start:end]) >= min_count
    return is_pocket


def _describe_loose_phone(is_loose: BoolArray, is_pocket: BoolArray, is_moving: BoolArray) -> list[Problem]:
    """Return the problem ``loose_phone``, unless the phone was loose only briefly."""
    loose_s = np.count_nonzero(is_loose & is_moving) * BLOCK_S
    if loose_s <= min(_MIN_REPORTED_LOOSE_S, len(is_loose) * BLOCK_S / 2):
        return []
    duration = "" if is_loose.all() else f" for {format_duration(loose_s)}"
    if 2 * np.count_nonzero(is_pocket & is_moving) * BLOCK_S > loose_s:
        cause, use = "with the pedalling, as in a pocket", "where you rode and the type of surface"
    else:
        cause, use = "as if loose in a pocket, a bag or a hand", "where you rode"
    message = (
        f"The phone swings{duration} {cause}. That shows {use}, but no roughness. "
        "Fix it to the handlebar or the frame."
    )
    return [Problem("loose_phone", message)]


def _count_blocks(duration_s: float) -> int:
    return round(duration_s / BLOCK_S)


def _smooth_blocks(values: FloatArray | BoolArray, half_width_s: float) -> FloatArray:
    return compute_moving_average(values, _count_blocks(half_width_s))


def _apply_majority_filter(mask: BoolArray, window_s: float = _SWING_WINDOW_S) -> BoolArray:
    """Return where `mask` is True for more than half of the surrounding `window_s`."""
    if np.count_nonzero(mask) < _count_blocks(_MIN_SWING_S):
        return np.zeros_like(mask)
    return _smooth_blocks(mask, window_s / 2) > 0.5


def _compute_sway(vectors: FloatArray, vertical_axis: FloatArray) -> tuple[FloatArray, FloatArray]:
    """High-pass filter `vectors`; return the norms of their horizontal components, and their total norms."""
    filtered = vectors - _smooth_blocks(vectors, _HIGH_PASS_HALF_WIDTH_S)
    horizontal = filtered - vertical_axis * np.einsum("ij,ij->j", filtered, vertical_axis)
    return compute_norms(horizontal), compute_norms(filtered)


def _detect_swinging(
    motion: Motion, block_size: int, block_accel_m_s2: FloatArray, vertical_axis: FloatArray
) -> BoolArray:
    """Return the blocks in which the tilt oscillates, from the gyroscope, else gravity, else acceleration."""

    def exceeds_limit(
        sway: FloatArray, limit: float, samples: FloatArray, window_s: float = _SWING_WINDOW_S
    ) -> BoolArray:
        # Block means remove most of the road vibration. The expected residue raises the limit.
        is_above = _apply_majority_filter(sway > limit, window_s)
        if not is_above.any():
            return is_above
        noise_variance = _estimate_noise_variance(samples, block_size)
        return _apply_majority_filter(sway**2 > limit**2 + noise_variance, window_s)

    if motion.gyro_rad_s is not None:
        tilt_rate_rad_s, _ = _compute_sway(compute_block_means(motion.gyro_rad_s, block_size), vertical_axis)
        if _MIN_MEDIAN_TILT_RATE_RAD_S < estimate_median(tilt_rate_rad_s) < _MAX_MEDIAN_TILT_RATE_RAD_S:
            return exceeds_limit(tilt_rate_rad_s, MAX_TILT_RATE_RAD_S, motion.gyro_rad_s)
    elif motion.gravity_m_s2 is not None:
        # The phone's gravity estimate is smooth, so one sample per block is sufficient.
        gravity_m_s2 = split_into_blocks(motion.gravity_m_s2, block_size)[:, :, block_size // 2]
        change_m_s2 = np.diff(gravity_m_s2, prepend=gravity_m_s2[:, :1])
        rotation_rad_s = change_m_s2 * (motion.rate_hz / block_size / GRAVITY_M_S2)
        tilt_rate_rad_s, _ = _compute_sway(rotation_rad_s, vertical_axis)
        return _apply_majority_filter(tilt_rate_rad_s > MAX_TILT_RATE_RAD_S)

    horizontal_m_s2, total_m_s2 = _compute_sway(block_accel_m_s2, vertical_axis)
    is_strong = exceeds_limit(horizontal_m_s2, MAX_SWAY_M_S2, motion.accel_m_s2)
    # A weaker swing counts if it persists and is much of the vibration, because a body damps the remainder.
    is_weak = exceeds_limit(
        total_m_s2, _WEAK_SWING_TOTAL_FACTOR * MAX_SWAY_M_S2, motion.accel_m_s2, _WEAK_SWING_WINDOW_S
    )
    if is_weak.any():
        mean_square = compute_block_means(motion.vertical_m_s2**2, block_size)
        rms_m_s2 = np.sqrt(_smooth_blocks(mean_square, _SMOOTHING_HALF_WIDTH_S))
        is_weak &= _apply_majority_filter(horizontal_m_s2 > _WEAK_SWING_HORIZONTAL_FACTOR * MAX_SWAY_M_S2)
        is_weak &= _apply_majority_filter(total_m_s2 > _WEAK_SWING_MIN_RMS_RATIO * rms_m_s2)
    return is_strong | is_weak


def _estimate_noise_variance(samples: FloatArray, block_size: int) -> FloatArray:
    """Return twice the variance that the block means of `samples` would have if they were white noise."""
    x, y, z = (compute_block_means(np.diff(axis, append=axis[-1]) ** 2, block_size) for axis in samples)
    return _smooth_blocks((x + y + z) / block_size, _SMOOTHING_HALF_WIDTH_S)


def _extend_over_coasting(is_swinging: BoolArray, is_moving: BoolArray) -> BoolArray:
    """Return the blocks with a loose phone, which does not swing while its rider coasts or stops."""
    is_swinging = _smooth_blocks(is_swinging, _SWING_DILATION_S) > 0
    is_loose = is_swinging.copy()
    is_loose[is_moving] = close_gaps(is_swinging[is_moving], _count_blocks(_MAX_COASTING_S))
    loose_count = np.count_nonzero(is_loose & is_moving)
    # Closing must not join two short bursts, such as standing starts, into one long interval.
    if np.count_nonzero(is_swinging & is_moving) < loose_count / 2:
        return is_swinging
    return is_loose | (loose_count > _ALWAYS_LOOSE_FRACTION * np.count_nonzero(is_moving))


def _detect_remounting(vertical_axis: FloatArray) -> BoolArray:
    """Return the blocks near a change of orientation, where `vertical_axis` mixes the two orientations."""
    is_rotated, half_width = np.zeros(vertical_axis.shape[1], bool), _count_blocks(_REMOUNT_HALF_WIDTH_S)
    if len(is_rotated) > 2 * half_width:
        lag = 2 * half_width
        cosine = np.einsum("ij,ij->j", vertical_axis[:, :-lag], vertical_axis[:, lag:])
        is_rotated[half_width:-half_width] = cosine < np.cos(np.radians(_REMOUNT_ANGLE_DEGREES))
    return _smooth_blocks(is_rotated, _SMOOTHING_HALF_WIDTH_S) > 0 if is_rotated.any() else is_rotated


def _detect_clipping(motion: Motion) -> tuple[BoolArray | None, float]:
    """Return the mask of the samples at the sensor's limit, and that limit; (None, 0) without clipping."""
    is_clipped, limit_m_s2 = None, 0.0
    for axis in motion.accel_m_s2:
        for extreme in (axis.min(), axis.max()):
            if abs(extreme) < _MIN_SENSOR_RANGE_M_S2:
                continue
            compare = np.greater if extreme > 0 else np.less
            is_at_limit = compare(axis, _AT_LIMIT_FRACTION * extreme)
            count = np.count_nonzero(is_at_limit)
            # The standard ranges are 2, 4, 8 and 16 g.
            octaves = np.log2(abs(extreme) / GRAVITY_M_S2)
            min_count = 2 if abs(octaves - np.round(octaves)) < _STANDARD_RANGE_TOLERANCE_OCTAVES else 3
            # An unclipped tail decays: it has far fewer samples at its extreme than just below.
            if count >= min_count and 3 * count > np.count_nonzero(compare(axis, _TAIL_FRACTION * extreme)):
                is_clipped = is_at_limit if is_clipped is None else is_clipped | is_at_limit
                limit_m_s2 = max(limit_m_s2, abs(float(extreme)))
    return is_clipped, limit_m_s2
