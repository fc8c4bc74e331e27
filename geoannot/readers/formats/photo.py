"""Decode photos, with the position and time in their EXIF data."""

import io
import math
import struct
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, Any

import numpy as np
lazy from PIL import ExifTags, Image, ImageOps, JpegImagePlugin
lazy from pillow_heif import HeifImageFile

from geoannot.core.ride import Clock, Photo
from geoannot.errors import RideError
from geoannot.readers.archives import read_bytes

MAX_PHOTO_BYTES = 128 << 20
MAX_SIDE_PX = 768
MIN_SIDE_PX = 4
MAX_PIXELS = 64_000_000
MAX_BASELINE_JPEG_PIXELS = 256_000_000
"""Unlike a progressive JPEG, a baseline JPEG can be decoded at a reduced size in little memory."""

_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
# Pillow and pillow-heif raise all of these for corrupt input.
_DECODING_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    TypeError,
    LookupError,
    EOFError,
    RuntimeError,
    struct.error,
)
_TAG_ERRORS = (KeyError, TypeError, ValueError, AttributeError, ArithmeticError)

type _Tags = Mapping[str | None, Any]


def is_photo(head: bytes) -> bool:
    """Return whether `head`, at least the first 12 bytes of a file, indicates JPEG, PNG, WebP or HEIC."""
    return _detect_image_format(head) is not None


def read_photo_stream(stream: IO[bytes], *, file: str) -> Photo:
    """Apply `read_photo` to the content of `stream`, which may have up to `MAX_PHOTO_BYTES`."""
    return read_photo(read_bytes(stream, max_bytes=MAX_PHOTO_BYTES, format_name="a photo"), file=file)


def read_photo(data: bytes, *, file: str) -> Photo:
    """Decode `data` as the photo named `file`, upright and with no side longer than `MAX_SIDE_PX`.

    Raises
    ------
    RideError
        If the image is corrupt, too large or too small.
    """
    tags: _Tags = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # invalid EXIF data loses only the position and time
            image = _decode_thumbnail(data, _detect_image_format(data))
            with suppress(*_DECODING_ERRORS):
                tags = _read_exif_tags(image)
                image = ImageOps.exif_transpose(image)
    except Image.DecompressionBombError as error:
        raise _create_size_error(MAX_PIXELS) from error
    except _DECODING_ERRORS as error:
        raise RideError("damaged_photo", "The photo is damaged or truncated. Send it again.") from error
    if min(image.size) < MIN_SIDE_PX:
        raise RideError(
            "photo_too_small",
            f"The photo is too small to show a surface: {image.width} × {image.height} pixels, and each "
            f"side needs at least {MIN_SIDE_PX}.",
        )
    lon, lat = _parse_position(tags)
    time_s, clock = _parse_time(tags)
    return Photo(file=file, lon=lon, lat=lat, time_s=time_s, clock=clock, pixels=np.asarray(image))


def _detect_image_format(head: bytes) -> str | None:
    if head.startswith(b"\xff\xd8\xff"):
        return "JPEG"
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "PNG"
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "WEBP"
    return "HEIC" if head[4:8] == b"ftyp" and head[8:12] in _HEIC_BRANDS else None


def _decode_thumbnail(data: bytes, image_format: str | None) -> Image.Image:
    image: Image.Image
    if is_jpeg := image_format == "JPEG":
        # `Image.open` would reject the JPEG of a 200-megapixel phone, which is cheap at a reduced size.
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    elif image_format == "HEIC":
        image = HeifImageFile(io.BytesIO(data))  # without registering a plugin for the whole process
    else:
        image = Image.open(io.BytesIO(data), formats=("PNG", "WEBP"))
    max_pixels = MAX_BASELINE_JPEG_PIXELS if is_jpeg and not image.info.get("progressive") else MAX_PIXELS
    if image.width * image.height > max_pixels:
        raise _create_size_error(max_pixels)
    scale = min(MAX_SIDE_PX / max(image.size), 1)
    image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    image = image.convert("RGB")
    image.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
    return image


def _create_size_error(max_pixels: int) -> RideError:
    return RideError(
        "photo_too_large",
        f"The photo has more than {max_pixels / 1e6:g} megapixels. Save a smaller copy as JPEG.",
    )


def _read_exif_tags(image: Image.Image) -> _Tags:
    """Return the camera and GPS tags of `image`, by name."""
    exif = image.getexif()
    camera_tags = {ExifTags.TAGS.get(tag): value for tag, value in exif.get_ifd(ExifTags.IFD.Exif).items()}
    gps_tags = {ExifTags.GPSTAGS.get(tag): value for tag, value in exif.get_ifd(ExifTags.IFD.GPSInfo).items()}
    return camera_tags | gps_tags


def _parse_sexagesimal(parts: Any) -> float:
    """Convert `parts`, which are degrees or hours, minutes and seconds, to degrees or hours."""
    return float(np.array(parts, float) @ (1, 1 / 60, 1 / 3600))


def _parse_position(tags: _Tags) -> tuple[float, float]:
    """Return the (lon, lat) in `tags`, or NaN for both."""
    with suppress(*_TAG_ERRORS):
        lon_sign = {"E": 1, "W": -1}[tags["GPSLongitudeRef"][:1].upper()]
        lat_sign = {"N": 1, "S": -1}[tags["GPSLatitudeRef"][:1].upper()]
        lon = lon_sign * _parse_sexagesimal(tags["GPSLongitude"])
        lat = lat_sign * _parse_sexagesimal(tags["GPSLatitude"])
        # A camera without a fix writes zeros, or the status "V" for void.
        if abs(lon) <= 180 and abs(lat) <= 90 and (lon or lat) and tags.get("GPSStatus") != "V":
            return lon, lat
    return math.nan, math.nan


def _parse_time(tags: _Tags) -> tuple[float, Clock]:
    """Return the capture time if `tags` has its UTC offset, else the GPS time, else the local time."""
    digits = "".join(filter(str.isdigit, str(tags.get("DateTimeOriginal"))))[:14]
    with suppress(ValueError):
        utc_offset = str(tags.get("OffsetTimeOriginal")).strip("\0 ")
        return datetime.strptime(digits + utc_offset, "%Y%m%d%H%M%S%z").timestamp(), Clock.UTC
    with suppress(*_TAG_ERRORS):
        day = datetime.strptime(tags["GPSDateStamp"][:10].replace("-", ":"), "%Y:%m:%d").replace(tzinfo=UTC)
        return day.timestamp() + round(3600 * _parse_sexagesimal(tags["GPSTimeStamp"])), Clock.UTC
    with suppress(ValueError):
        return datetime.strptime(digits, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp(), Clock.LOCAL
    return math.nan, Clock.NONE
