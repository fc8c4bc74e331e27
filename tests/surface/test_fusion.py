import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geoannot.surface.baselines.fusion import fuse_windows, select_more_confident


def test_more_confident_photo_replaces_only_the_window_that_contains_it():
    start_s, vibration = np.arange(0.0, 20, 5), np.tile([0.7, 0.3], (4, 1))
    photo_time_s = np.array([17, np.nan, 6, 40])
    photos = np.array([[0.4, 0.6], [0, 1], [0.1, 0.9], [0, 1]])
    fused = fuse_windows(start_s, start_s + 5, vibration, photo_time_s, photos)
    assert list(fused.argmax(axis=1)) == [0, 1, 0, 0]
    assert (fuse_windows(start_s, start_s + 5, vibration, photo_time_s[1:2], photos[1:2]) == vibration).all()


@given(st.integers(0, 999))
def test_each_fused_row_is_the_input_with_the_higher_confidence(seed):
    vibration, photos = np.random.default_rng(seed).dirichlet(np.ones(6), (2, 20))
    fused = select_more_confident(vibration, photos)
    assert ((fused == vibration).all(axis=1) | (fused == photos).all(axis=1)).all()
    assert (fused.max(axis=1) == np.maximum(vibration.max(axis=1), photos.max(axis=1))).all()
