"""The winner-take-all fusion of photos and vibration in Verstockt et al. 2013."""

import numpy as np

from geoannot.core.arrays import FloatArray


def select_more_confident(vibration_probabilities: FloatArray, photo_probabilities: FloatArray) -> FloatArray:
    """Select each row from the sensor with the higher maximum probability.

    A tie, or NaN in `photo_probabilities`, selects `vibration_probabilities`.

    Examples
    --------
    >>> select_more_confident(np.array([[0.6, 0.4]]), np.array([[0.1, 0.9]])).tolist()
    [[0.1, 0.9]]
    """
    use_photo = photo_probabilities.max(axis=1) > vibration_probabilities.max(axis=1)
    return np.where(use_photo[:, None], photo_probabilities, vibration_probabilities)


def fuse_windows(
    start_s: FloatArray,
    end_s: FloatArray,
    vibration_probabilities: FloatArray,
    photo_time_s: FloatArray,
    photo_probabilities: FloatArray,
) -> FloatArray:
    """Fuse each window with the photo nearest its midpoint, if that is between `start_s` and `end_s`.

    Both arrays of probabilities must have the same classes, and all times must be on one clock. A photo
    whose `photo_time_s` is NaN is ignored.
    """
    order = np.flatnonzero(np.isfinite(photo_time_s))
    if not len(order):
        return vibration_probabilities
    order = order[np.argsort(photo_time_s[order], kind="stable")]
    time_s = photo_time_s[order]
    nearest = order[np.searchsorted((time_s[1:] + time_s[:-1]) / 2, (start_s + end_s) / 2)]
    is_in_window = (photo_time_s[nearest] >= start_s) & (photo_time_s[nearest] <= end_s)
    return select_more_confident(
        vibration_probabilities, np.where(is_in_window[:, None], photo_probabilities[nearest], np.nan)
    )
