"""Helpers for the tests that need the default photo model."""

from geoannot.surface.photos.abstention import is_extra_installed
from tests.conftest import skip_or_fail


def require_photos_extra():
    if not is_extra_installed():
        skip_or_fail("needs the extra `photos`")
