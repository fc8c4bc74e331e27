"""The response to an upload of a photo or a video."""

import pytest

from geoannot.server.rider_directory import validate_upload
from geoannot.settings import Settings
from geoannot.surface.photos import abstention
from tests.readers import factories
from tests.readers.formats.test_photo import POSITION_TAGS, encode_image
from tests.readers.gopro_factories import encode_payloads, write_mp4


def get_report(path):
    (file,), _ = validate_upload(path, Settings())
    (report,) = file.reports
    return report["usable"], " ".join(report["problems"])


@pytest.mark.parametrize("image_format", ["JPEG", "HEIC"])
def test_photo_without_a_position_is_kept_with_the_advice_for_android(tmp_path, monkeypatch, image_format):
    monkeypatch.setattr(abstention, "_EXTRA_MODULES", ())
    path = factories.write_file(tmp_path / "upload/photo", encode_image(image_format=image_format))
    usable, message = get_report(path)
    assert usable == "photo"
    assert all(word in message for word in ("Android", "browser", "zip", "cable"))
    path.write_bytes(encode_image(image_format=image_format, **POSITION_TAGS))
    assert get_report(path) == ("photo", "")


def test_video_is_assessed_by_its_telemetry(tmp_path):
    path = write_mp4(tmp_path / "upload/GX010001.MP4", encode_payloads(factories.create_ride_columns()))
    assert get_report(path) == ("roughness", "")
    usable, message = get_report(write_mp4(path, []))
    assert usable == "nothing"
    assert "no GoPro telemetry" in message
