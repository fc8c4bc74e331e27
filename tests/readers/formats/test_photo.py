import io
import math
from datetime import datetime

import numpy as np
import pillow_heif
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from geoannot.core.ride import Clock
from geoannot.errors import RideError
from geoannot.readers.formats import photo as photo_reader
from geoannot.readers.formats.photo import is_photo, read_photo

POSITION_TAGS = {
    "GPSLatitudeRef": "S",
    "GPSLatitude": (33, 30, 36),
    "GPSLongitudeRef": "W",
    "GPSLongitude": (70, 45, 0),
}
TIME_TAGS = {"DateTimeOriginal": "2026:05:04 12:30:00"}


def encode_image(size=(64, 48), image_format="JPEG", mode="RGB", **tags):
    """Return a black image with a white top left quarter, and the EXIF `tags`."""
    image, exif = Image.new(mode, size, "black"), Image.Exif()
    image.paste("white", (0, 0, size[0] // 2, size[1] // 2))
    for name, value in tags.items():
        if name == "Orientation":
            exif[ExifTags.Base[name]] = value
        elif name.startswith("GPS"):
            exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS[name]] = value
        else:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base[name]] = value
    data = io.BytesIO()
    if image_format == "HEIC":
        pillow_heif.from_pillow(image).save(data, exif=exif.tobytes())
    else:
        image.save(data, image_format, exif=exif.tobytes())
    return data.getvalue()


def decode_photo(data):
    return read_photo(data, file="a.jpg")


def test_real_photo_has_position_and_gps_time(shared):
    photo = decode_photo((shared / "formats/jpeg_exif/DSCN0010.jpg").read_bytes())
    assert (photo.lat, photo.lon) == pytest.approx((43.4674483, 11.8851267), abs=1e-7)
    assert (photo.time_s, photo.clock) == (
        datetime.fromisoformat("2008-10-23T14:27:07Z").timestamp(),
        Clock.UTC,
    )


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [("JPEG", "RGB"), ("JPEG", "L"), ("PNG", "RGBA"), ("WEBP", "RGB"), ("HEIC", "RGB")],
)
def test_each_format_gives_rgb_and_position(image_format, mode):
    data = encode_image(image_format=image_format, mode=mode, **POSITION_TAGS)
    photo = decode_photo(data)
    assert is_photo(data[:12])
    assert photo.pixels.shape == (48, 64, 3)
    assert (photo.lon, photo.lat) == pytest.approx((-70.75, -33.51))


@pytest.mark.parametrize(
    "tags",
    [
        {},
        POSITION_TAGS | {"GPSStatus": "V"},
        POSITION_TAGS | {"GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)},
        POSITION_TAGS | {"GPSLatitude": (133, 0, 0)},
        POSITION_TAGS | {"GPSLongitudeRef": ""},
    ],
)
def test_invalid_gps_tags_give_no_position(tags):
    assert math.isnan(decode_photo(encode_image(**tags)).lon)


@pytest.mark.parametrize(
    ("tags", "expected", "clock"),
    [
        (TIME_TAGS | {"OffsetTimeOriginal": "+02:00"}, "10:30", Clock.UTC),
        (TIME_TAGS | {"GPSDateStamp": "2026:05:04", "GPSTimeStamp": (9, 30, 0)}, "09:30", Clock.UTC),
        (TIME_TAGS | {"OffsetTimeOriginal": "   :  "}, "12:30", Clock.LOCAL),
        ({"DateTimeOriginal": "2026-05-04T12:30:00", "OffsetTimeOriginal": "-03:00"}, "15:30", Clock.UTC),
        ({"DateTimeOriginal": "2026/05/04 12:30:00"}, "12:30", Clock.LOCAL),
        ({"DateTimeOriginal": "0000:00:00 00:00:00"}, None, Clock.NONE),
        ({}, None, Clock.NONE),
    ],
)
def test_time_tags_give_time_and_clock(tags, expected, clock):
    photo = decode_photo(encode_image(**tags))
    assert photo.clock is clock
    time_s = datetime.fromisoformat(f"2026-05-04T{expected}Z").timestamp() if expected else math.nan
    np.testing.assert_equal(photo.time_s, time_s)


def test_large_rotated_photo_is_downscaled_and_upright():
    photo = decode_photo(encode_image((4032, 3024), Orientation=6, **POSITION_TAGS))
    assert photo.pixels.shape == (768, 576, 3)
    assert photo.pixels[10, -10].min() > 200 > photo.pixels[10, 10].max()
    assert photo.lon == pytest.approx(-70.75)


def test_pixel_limit_is_higher_for_baseline_jpeg(monkeypatch):
    monkeypatch.setattr(photo_reader, "MAX_PIXELS", 1_000_000)
    assert decode_photo(encode_image((3200, 2400))).pixels.shape == (576, 768, 3)
    with pytest.raises(RideError, match="megapixels"):
        decode_photo(encode_image((1200, 900), "PNG"))


@pytest.mark.parametrize(
    ("data", "code", "pattern"),
    [
        (b"\0\0\0\x18ftypheic" + bytes(50), "damaged_photo", "damaged"),
        (encode_image((640, 480))[:2000], "damaged_photo", "damaged"),
        (encode_image((300, 2)), "photo_too_small", "too small"),
    ],
    ids=["heic", "truncated", "narrow"],
)
def test_unreadable_photos_raise_code_and_message(data, code, pattern):
    assert is_photo(data)
    with pytest.raises(RideError, match=pattern) as error:
        decode_photo(data)
    assert error.value.code == code


def test_heic_photo_is_rotated_once_and_has_its_time():
    tags = TIME_TAGS | {"OffsetTimeOriginal": "+02:00", "Orientation": 6}
    photo, expected = (decode_photo(encode_image((1024, 768), name, **tags)) for name in ("HEIC", "JPEG"))
    assert (photo.time_s, photo.clock) == (expected.time_s, Clock.UTC)
    assert photo.pixels.shape == expected.pixels.shape == (768, 576, 3)
    assert np.abs(photo.pixels - expected.pixels.astype(int)).mean() < 3


def test_other_signatures_are_not_photos():
    assert not any(map(is_photo, (b"", b"time,lat,lon\n", b"\0\0\0\x18ftypmp42", b"RIFF\0\0\0\0WAVE")))


@example("WEBP", 1418)  # an EXIF entry with no values
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.integers(0, 9999))
def test_corrupt_data_gives_photo_or_ride_error(image_format, seed):
    data, rng = (
        bytearray(encode_image(image_format=image_format, Orientation=6, **POSITION_TAGS, **TIME_TAGS)),
        np.random.default_rng(seed),
    )
    for offset in rng.integers(12, min(len(data), 300), 4):
        data[offset] = rng.integers(256)
    try:
        photo = decode_photo(bytes(data))
    except RideError as error:
        code = error.code
    else:
        code = None
        assert photo.pixels.shape[2] == 3
        assert math.isnan(photo.lat) or abs(photo.lat) <= 90
    assert code in (None, "damaged_photo", "photo_too_large", "photo_too_small")
