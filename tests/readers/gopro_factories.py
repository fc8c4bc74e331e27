"""Encoders of GPMF payloads, of MP4 files that contain them, and of their CSV exports."""

import io
import struct
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import av
import numpy as np

from tests.readers.factories import get_acceleration, get_fix_columns

ACCEL_SCALE, GYRO_SCALE = 418, 939
GPS_SCALES = (10**7, 10**7, 1000, 1000, 100, 1, 1000, 100, 1)
MP4_EPOCH_S = -2_082_844_800


class VideoTrack(NamedTuple):
    codec: str
    size: tuple[int, int]
    configuration: bytes
    keyframes: list[bytes]


def encode_entry(key, value_type, data, sample_bytes=1):
    header = struct.pack(">4scBH", key, value_type, sample_bytes, len(data) // sample_bytes)
    return header + data + bytes(-len(data) % 4)


def encode_nested(key, *entries):
    return encode_entry(key, b"\0", b"".join(entries), 4)


def encode_payloads(
    columns,
    *,
    axes="ZXY",
    model=None,
    gps_key=b"GPS5",
    has_timestamps=True,
    unfixed_s=0,
    dop=1.5,
    jitter_rows=0,
):
    """Return a payload for each second of `columns`. A `model` has no `ORIN` entry."""
    time_s, fixes = columns["time"], get_fix_columns(columns)
    order = ["XYZ".index(axis.upper()) for axis in axes]
    signs = np.array([[-1 if axis.islower() else 1] for axis in axes])
    accel = np.array(get_acceleration(columns))[order] * signs
    gyro = np.array([[0.1], [0.2], [0.3]])[order] * signs + 0.01 * accel
    seconds = time_s[0] + np.arange(np.ceil(np.ptp(time_s)) + 1)
    bounds = np.searchsorted(time_s, seconds - 1e-4)
    bounds[1:-1] += np.random.default_rng(0).integers(-jitter_rows, jitter_rows + 1, len(bounds) - 2)

    def encode_stream(first_s, *entries):
        timestamp = encode_entry(b"STMP", b"J", struct.pack(">Q", round(1e6 * (first_s - time_s[0] + 7))), 8)
        return encode_nested(b"STRM", timestamp if has_timestamps else b"", *entries)

    def encode_sensor(key, values, scale, start, end):
        return encode_stream(
            time_s[start],
            b"" if model else encode_entry(b"ORIN", b"c", axes.encode()),
            encode_entry(b"SCAL", b"s", struct.pack(">h", scale), 2),
            encode_entry(key, b"s", (values[:, start:end].T * scale).round().astype(">i2").tobytes(), 6),
        )

    def encode_gps(first_s):
        row_s = first_s + np.arange(10) / 10
        lat, lon, speed = (np.interp(row_s, fixes["time"], fixes[name]) for name in ("lat", "lon", "speed"))
        fix_type = 3 * (first_s - time_s[0] >= unfixed_s)
        days, day_s = np.divmod(row_s - 946_684_800, 86_400)
        values = np.broadcast_arrays(lat + (not fix_type), lon, 30, speed, speed, days, day_s, dop, fix_type)
        rows = (np.transpose(values) * GPS_SCALES).round().astype(int)
        if gps_key == b"GPS9":
            return encode_stream(
                first_s,
                encode_entry(b"TYPE", b"c", b"lllllllSS"),
                encode_entry(b"SCAL", b"l", struct.pack(">9i", *GPS_SCALES), 4),
                encode_entry(b"GPS9", b"?", b"".join(struct.pack(">7i2H", *row) for row in rows), 32),
            )
        utc_text = datetime.fromtimestamp(first_s, UTC).strftime("%y%m%d%H%M%S.%f")[:16]
        return encode_stream(
            first_s,
            encode_entry(b"GPSF", b"L", struct.pack(">I", fix_type), 4),
            encode_entry(b"GPSU", b"U", utc_text.encode(), 16),
            encode_entry(b"GPSP", b"S", struct.pack(">H", round(100 * dop)), 2),
            encode_entry(b"SCAL", b"l", struct.pack(">5i", *GPS_SCALES[:5]), 4),
            encode_entry(b"GPS5", b"l", rows[:, :5].astype(">i4").tobytes(), 20),
        )

    return [
        encode_nested(
            b"DEVC",
            encode_entry(b"DVID", b"L", struct.pack(">I", 1), 4),
            encode_entry(b"DVNM", b"c", (model or "HERO11 Black").encode()),
            encode_sensor(b"ACCL", accel, ACCEL_SCALE, start, end),
            encode_sensor(b"GYRO", gyro, GYRO_SCALE, start, end),
            encode_gps(first_s) if gps_key else b"",
        )
        for first_s, (start, end) in zip(seconds, pairwise(bounds), strict=False)
    ]


def encode_keyframes(images, codec="h264"):
    """Encode each of the RGB `images` as a keyframe."""
    file, (height, width, _) = io.BytesIO(), images[0].shape
    with av.open(file, "w", format="mp4") as container:
        options = {"g": "1", "preset": "ultrafast"} | (
            {"x265-params": "log-level=none"} if codec == "hevc" else {}
        )
        stream = container.add_stream(codec, rate=1, width=width, height=height, options=options)
        for frame in [*map(av.VideoFrame.from_ndarray, images), None]:
            container.mux(stream.encode(frame))
    file.seek(0)
    with av.open(file, "r") as container:
        configuration = container.streams.video[0].codec_context.extradata
        return VideoTrack(
            codec, (width, height), configuration, [bytes(p) for p in container.demux() if p.size]
        )


def encode_box(name, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), name) + b"".join(parts)


def encode_track(number, handler, description, samples, matrix=(1, 0, 0, 1)):
    """Return a `trak` box for (offset, size) `samples`, which last a second each."""
    count, (a, b, c, d) = len(samples), (value << 16 for value in matrix)
    offsets, sizes = zip(*samples, strict=True)
    table = encode_box(
        b"stbl",
        encode_box(b"stsd", struct.pack(">II", 0, 1), description),
        encode_box(b"stts", struct.pack(">4I", 0, 1, count, 1000)),
        encode_box(b"stsc", struct.pack(">5I", 0, 1, 1, 1, 1)),
        encode_box(b"stsz", struct.pack(f">3I{count}I", 0, 0, count, *sizes)),
        encode_box(b"co64", struct.pack(f">2I{count}Q", 0, count, *offsets)),
    )
    header = struct.pack(">6I16x9i8x", 1, 0, 0, number, 0, 1000 * count, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    media = encode_box(
        b"mdia",
        encode_box(b"mdhd", struct.pack(">6I", 0, 0, 0, 1000, 1000 * count, 0)),
        encode_box(b"hdlr", bytes(8), handler, bytes(13)),
        encode_box(b"minf", table),
    )
    return encode_box(b"trak", encode_box(b"tkhd", header), media)


def write_mp4(path, payloads, *, video=None, is_upside_down=False, created_s=MP4_EPOCH_S, padding_bytes=0):
    """Write an MP4 with its index at the end, and a sparse gap of `padding_bytes` after each second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    video = video or encode_keyframes([np.zeros((48, 64, 3), np.uint8)])
    frame_samples, payload_samples = [], []
    with path.open("wb") as file:
        data_offset = file.write(encode_box(b"ftyp", b"mp41", bytes(4), b"mp41"))
        file.write(bytes(16))
        for index, payload in enumerate(payloads or [b""]):
            frame_samples.append((file.tell(), file.write(video.keyframes[index % len(video.keyframes)])))
            payload_samples.append((file.tell(), file.write(payload)))
            file.seek(padding_bytes, io.SEEK_CUR)
        data_bytes = file.tell() - data_offset
        entry_name, configuration_name = {"h264": (b"avc1", b"avcC"), "hevc": (b"hvc1", b"hvcC")}[video.codec]
        entry = struct.pack(">6xH16x2H12xH32xHh", 1, *video.size, 1, 24, -1)
        description = encode_box(entry_name, entry, encode_box(configuration_name, video.configuration))
        sign = -1 if is_upside_down else 1
        tracks = [encode_track(1, b"vide", description, frame_samples, (sign, 0, 0, sign))]
        if payloads:
            description = encode_box(b"gpmd", struct.pack(">6xH4x", 1))
            tracks.append(encode_track(2, b"meta", description, payload_samples))
        times = 0, round(created_s - MP4_EPOCH_S), 0, 1000, 1000 * len(frame_samples)
        header = struct.pack(">5I16x9i28x", *times, 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
        file.write(encode_box(b"moov", encode_box(b"mvhd", header), *tracks))
        file.seek(data_offset)
        file.write(struct.pack(">I4sQ", 1, b"mdat", data_bytes))
    return path
