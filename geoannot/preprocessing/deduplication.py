"""Find recordings of the same ride from their metadata: copies, truncated copies and other export formats."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from geoannot.core.geodesy import compute_distance_m
from geoannot.preprocessing.metadata import RideMetadata, SamplePosition

type _BucketKey = tuple[float, ...]

_MAX_POSITION_ERROR_M = 1.5
"""File formats round a position by less than this; two adjacent receivers differ by more."""
_MIN_COMMON_POSITIONS = 3
_MIN_EQUAL_POSITION_FRACTION = 0.7
_MIN_OVERLAP_FRACTION = 0.8
"""A recording is a duplicate only if more than this fraction of its duration is within the other's."""
_MAX_START_DIFFERENCE_S = 1
_VIBRATION_RELATIVE_TOLERANCE = 1e-3
_BUCKET_SIZE_DEGREES = 0.0005


def find_duplicates(recordings: Sequence[RideMetadata]) -> dict[int, int]:
    """Map the index of each duplicate in `recordings` to the index of the recording to retain.

    A duplicate is a copy, or the same ride exported in another format. The most useful recording is
    retained, independently of the order of `recordings`. Recordings of two riders who ride together are not
    duplicates, nor are recordings of the same route on different days.
    """
    duplicates: dict[int, int] = {}
    original_by_fingerprint: dict[str, int] = {}
    buckets: dict[_BucketKey, list[int]] = defaultdict(list)
    for index in sorted(range(len(recordings)), key=lambda index: _get_priority_key(recordings[index])):
        recording = recordings[index]
        if not recording.fingerprint or not (recording.gps_fixes or recording.accel_samples):
            continue
        original = original_by_fingerprint.get(recording.fingerprint)
        if original is None:
            # Shapes are compared only without timestamps, because all of a commuter's rides have one shape.
            keys = _generate_bucket_keys(recording, include_shape=not recording.positions_by_time)
            candidates = dict.fromkeys([*buckets.get(key, ()) for key in keys])
            original = next(
                (other for other in candidates if _is_duplicate(recording, recordings[other])), None
            )
        original_by_fingerprint.setdefault(recording.fingerprint, index if original is None else original)
        if original is None:
            for key in _generate_bucket_keys(recording, include_shape=True):
                buckets[key].append(index)
        else:
            duplicates[index] = original
    return duplicates


def _get_priority_key(recording: RideMetadata) -> tuple[int | str, ...]:
    """Return a sort key that puts the most useful recording first, and breaks all ties."""
    return (
        -recording.usable.rank,
        not recording.positions_by_time,
        not recording.clock.dated,
        -recording.accel_samples,
        -recording.gps_fixes,
        len(recording.file),
        recording.file,
        recording.fingerprint,
    )


def _generate_bucket_keys(recording: RideMetadata, *, include_shape: bool) -> Iterator[_BucketKey]:
    """Yield locality-sensitive hash keys, of which two recordings of one ride have at least one in common."""
    if not recording.gps_fixes:
        yield recording.accel_samples, round(recording.duration_s or 0)
    # Positions by fraction are comparable only between recordings with equal numbers of fixes.
    shape_positions = recording.positions_by_fraction if include_shape else ()
    for namespace, positions in ((0, recording.positions_by_time), (recording.gps_fixes, shape_positions)):
        for key, lon, lat in positions:
            yield namespace, key, round(lon / _BUCKET_SIZE_DEGREES), round(lat / _BUCKET_SIZE_DEGREES)


def _is_duplicate(recording: RideMetadata, original: RideMetadata) -> bool:
    """Return whether `recording` is of the same ride as `original`, and adds almost nothing to it."""
    is_truncated_copy = recording.accel_samples < original.accel_samples and _is_equal_vibration(
        recording.prefix_vibration_m_s2, original.prefix_vibration_m_s2
    )
    if (
        recording.mean_vibration_m_s2
        and not is_truncated_copy
        and not _is_equal_vibration(recording.mean_vibration_m_s2, original.mean_vibration_m_s2)
    ):
        return False
    if not recording.gps_fixes:
        return abs((recording.start_s or 0) - (original.start_s or 0)) < _MAX_START_DIFFERENCE_S
    if recording.positions_by_time:
        overlap_end_s = min(recording.end_s or 0, original.end_s or 0)
        overlap_s = overlap_end_s - max(recording.start_s or 0, original.start_s or 0)
        return overlap_s > _MIN_OVERLAP_FRACTION * (recording.duration_s or 0) and _are_equal_positions(
            recording.positions_by_time, original.positions_by_time
        )
    return _are_equal_positions(recording.positions_by_fraction, original.positions_by_fraction)


def _is_equal_vibration(first_m_s2: float | None, second_m_s2: float | None) -> bool:
    return math.isclose(first_m_s2 or 0, second_m_s2 or 0, rel_tol=_VIBRATION_RELATIVE_TOLERANCE)


def _are_equal_positions(first: Sequence[SamplePosition], second: Sequence[SamplePosition]) -> bool:
    """Return whether most of the positions with a key in both `first` and `second` coincide."""
    second_by_key = {key: (lon, lat) for key, lon, lat in second}
    pairs = np.array([(lon, lat, *second_by_key[key]) for key, lon, lat in first if key in second_by_key])
    if len(pairs) < _MIN_COMMON_POSITIONS:
        return False
    is_equal = compute_distance_m(*pairs.T) < _MAX_POSITION_ERROR_M
    return bool(is_equal.mean() > _MIN_EQUAL_POSITION_FRACTION)
