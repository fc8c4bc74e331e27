"""Read the telemetry and single frames of a GoPro MP4, without reading the rest of the file.

FFmpeg parses the container's index. Packets are then read at their offsets, in ascending order, because a
backward seek in a compressed zip member decompresses it again from its start.
"""

import errno
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import IO

import av
import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.errors import RideError
from geoannot.readers.formats.gopro.gpmf import DEVICE_KEY, MAX_PAYLOAD_BYTES, Payload, decode_payloads
from geoannot.readers.formats.gopro.telemetry import Telemetry
from geoannot.readers.formats.photo import MAX_PHOTO_BYTES, MAX_PIXELS, MAX_SIDE_PX
from geoannot.readers.raw import VideoFrame

_DEMUXER = "mov"
"""Named explicitly, so that no file can select another of FFmpeg's demuxers."""
_FRAME_CODECS = "h264,hevc"
_MAX_KEYFRAME_DISTANCE_S = 1.0
"""GoPro cameras write a keyframe at least about once a second."""
_FIRST_VALID_YEAR = 2017
"""A camera whose clock was reset dates its videos in 2015 or 2016."""


def read_video_telemetry(stream: IO[bytes]) -> Telemetry:
    """Read the telemetry of the MP4 in `stream`, which must stay open for as long as frames are read.

    Raises
    ------
    RideError
        If the video is damaged or has no telemetry.
    """
    try:
        # Without a permitted decoder, FFmpeg does not decode the first frames to probe the streams.
        with _open_container(stream, codecs="none") as container:
            track = next((track for track in container.streams.data if _is_gpmf_track(track, stream)), None)
            if track is None:
                raise RideError(
                    "no_telemetry",
                    "The video has no GoPro telemetry, so it has neither acceleration nor a GPS track. Send "
                    "the original file from the card of a HERO5 or later: editing, exporting or sharing a "
                    "video removes its telemetry.",
                )
            telemetry, timeline = decode_payloads(_read_payloads(track, stream))
            created_s = _parse_creation_time_s(container.metadata.get("creation_time", ""))
            # A 360° video has two tracks in a projection that the photo models were not trained on.
            if len(container.streams.video) == 1:
                telemetry.read_frames = partial(_read_frames, stream, timeline)
    except (av.FFmpegError, OSError) as error:
        # A corrupt offset makes a seek fail with EINVAL.
        if not isinstance(error, av.FFmpegError) and error.errno != errno.EINVAL:
            raise
        raise RideError(
            "damaged",
            "The video is damaged or truncated: its index cannot be read. Copy it from the card again. If "
            "the battery died, first put the card back in the camera, which repairs the file.",
        ) from error
    telemetry.local_offset_s = created_s - float(timeline[1, 0] - timeline[0, 0])
    return telemetry


def _open_container(stream: IO[bytes], *, codecs: str) -> av.container.InputContainer:
    stream.seek(0)
    options = {"codec_whitelist": codecs, "probesize": "32", "max_pixels": str(MAX_PIXELS)}
    return av.open(stream, "r", format=_DEMUXER, options=options)


def _read_range(stream: IO[bytes], offset: int, byte_count: int) -> bytes:
    stream.seek(max(offset, 0))
    return stream.read(max(byte_count, 0))


def _is_gpmf_track(track: av.stream.Stream, stream: IO[bytes]) -> bool:
    """Test the content of `track`, because its handler name does not survive every tool that copies it."""
    entries = track.index_entries
    return "GoPro MET" in track.metadata.get("handler_name", "") or (
        len(entries) > 0 and _read_range(stream, entries[0].pos, len(DEVICE_KEY)) == DEVICE_KEY
    )


def _read_payloads(track: av.stream.Stream, stream: IO[bytes]) -> Iterator[Payload]:
    tick_s = float(track.time_base or 0)
    for entry in track.index_entries:
        if entry.size:
            data = _read_range(stream, entry.pos, min(entry.size, MAX_PAYLOAD_BYTES))
            yield Payload(entry.timestamp * tick_s, data)


def _parse_creation_time_s(text: str) -> float:
    with suppress(ValueError):
        if (created := datetime.fromisoformat(text)).year >= _FIRST_VALID_YEAR:
            return created.replace(tzinfo=UTC).timestamp()
    return np.nan


def _read_frames(stream: IO[bytes], timeline: FloatArray, time_s: FloatArray) -> Iterator[VideoFrame]:
    """Yield the keyframe nearest to each of `time_s` that has one nearby. Damaged frames are left out."""
    with suppress(av.FFmpegError, OSError), _open_container(stream, codecs=_FRAME_CODECS) as container:
        track = container.streams.video[0]
        keyframes = [(e.timestamp, e.pos, e.size) for e in track.index_entries if e.is_keyframe]
        decoder = track.codec_context
        if not keyframes or decoder is None or decoder.name not in _FRAME_CODECS.split(","):
            return
        decoder.thread_count = 1  # each worker process has one core
        video_s = np.array([keyframe[0] for keyframe in keyframes]) * float(track.time_base or 0)
        keyframe_s = video_s + np.interp(video_s, timeline[0], timeline[1] - timeline[0])
        nearest = np.searchsorted((keyframe_s[1:] + keyframe_s[:-1]) / 2, time_s)
        for index in np.unique(nearest[np.abs(keyframe_s[nearest] - time_s) <= _MAX_KEYFRAME_DISTANCE_S]):
            _, offset, byte_count = keyframes[index]
            packet = av.Packet(_read_range(stream, offset, min(byte_count, MAX_PHOTO_BYTES)))
            frames = []
            with suppress(av.FFmpegError):
                frames = [*decoder.decode(packet), *decoder.decode(None)]
            decoder.flush_buffers()
            for frame in frames[:1]:
                scale = min(MAX_SIDE_PX / max(frame.width, frame.height), 1)
                width, height = max(round(scale * frame.width), 1), max(round(scale * frame.height), 1)
                pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
                with suppress(ValueError):  # a singular display matrix has no rotation
                    pixels = np.rot90(pixels, round(frame.rotation / 90))
                yield VideoFrame(float(keyframe_s[index]), np.ascontiguousarray(pixels, np.uint8))
