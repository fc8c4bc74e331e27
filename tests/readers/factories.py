"""Small synthetic rides, and encoders for the supported file formats."""

import csv
import gzip
import io
import json
import struct
import zipfile
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.ride import GRAVITY_M_S2

START_S = 1_780_000_000.0  # 2026-05-28T20:26:40Z
FIX_COLUMNS = ("time", "lat", "lon", "speed")


def create_ride_columns(duration_s=60, *, rate_hz=100, speed=5.0, vibration_m_s2=None, seed=0, gyro=False):
    """Return a plain table of a northward ride. `speed` and `vibration_m_s2` may be functions of time."""
    rng = np.random.default_rng(seed)
    elapsed_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    speed_m_s = speed(elapsed_s) if callable(speed) else np.full(len(elapsed_s), speed)
    if vibration_m_s2 is None:
        vibration_m_s2 = 0.03 + 0.3 * speed_m_s
    noise = rng.standard_normal((3, len(elapsed_s))) * (
        vibration_m_s2(elapsed_s) if callable(vibration_m_s2) else vibration_m_s2
    )
    nan_between_fixes = np.where(np.arange(len(elapsed_s)) % rate_hz == 0, 0.0, np.nan)
    columns = {
        "time": (START_S + elapsed_s).round(3),
        "lat": (52 + np.cumsum(speed_m_s) / rate_hz / METRES_PER_DEGREE + nan_between_fixes).round(7),
        "lon": 13.4 + nan_between_fixes,
        "speed": (speed_m_s + nan_between_fixes).round(2),
        "ax": (0.3 * noise[0]).round(4),
        "ay": (0.3 * noise[1]).round(4),
        "az": (GRAVITY_M_S2 + noise[2]).round(4),
    }
    if gyro:
        columns |= dict(zip(("gx", "gy", "gz"), rng.normal(0, 0.1, noise.shape).round(4), strict=True))
    return columns


def create_speed_profile(*stops_s, speed_m_s=5.0):
    """Return a speed function that is 0 for 20 s from each of `stops_s`."""
    return lambda t: (
        speed_m_s * np.prod([np.clip((np.abs(t - at - 10) - 10) / 4, 0, 1) for at in stops_s], axis=0)
    )


def get_fix_columns(columns):
    has_position = np.isfinite(columns["lat"])
    return {name: columns[name][has_position] for name in FIX_COLUMNS}


def get_motion_columns(columns):
    return {name: columns[name] for name in ("time", "ax", "ay", "az")}


def get_acceleration(columns):
    return np.stack([columns["ax"], columns["ay"], columns["az"]])


def replace_acceleration(columns, values):
    return columns | dict(zip(("ax", "ay", "az"), values, strict=True))


def format_iso_time(time_s):
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def convert_to_iso_times(columns):
    return columns | {"time": np.array([format_iso_time(time_s) for time_s in columns["time"]])}


def create_table(columns):
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})


def encode_csv(columns):
    rows = io.BytesIO()
    arrow_csv.write_csv(
        create_table(columns), rows, arrow_csv.WriteOptions(include_header=False, quoting_style="none")
    )
    return ",".join(columns) + "\n" + rows.getvalue().decode()


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_plain(path, columns):
    return write_file(path, encode_csv(columns))


def encode_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_gpx(columns, *, sport=""):
    track = get_fix_columns(columns)
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>{format_iso_time(time_s)}</time></trkpt>\n'
        for time_s, lat, lon in zip(track["time"], track["lat"], track["lon"], strict=True)
    )
    return (
        '<?xml version="1.0"?>\n<gpx xmlns="http://www.topografix.com/GPX/1/1">'
        f"<trk><type>{sport}</type><trkseg>\n{points}</trkseg></trk></gpx>"
    )


def encode_fit(columns, *, sport=2, file_type=4, order="<", compressed=False, epoch_s=631_065_600):
    def encode_definition(local_type, message, fields):
        start = struct.pack(f"{order}BBBHB", 0x40 | local_type, 0, order == ">", message, len(fields))
        return start + b"".join(bytes(field) for field in fields)

    position = [(0, 4, 0x85), (1, 4, 0x85)]
    body = (
        encode_definition(3, 0, [(0, 1, 0)])
        + bytes([3, file_type])
        + encode_definition(3, 12, [(0, 1, 0)])
        + bytes([3, sport])
    )
    body += encode_definition(0, 20, [(253, 4, 0x86), *position]) + encode_definition(1, 20, position)
    track = get_fix_columns(columns)
    for row, (time_s, lat, lon) in enumerate(zip(track["time"], track["lat"], track["lon"], strict=True)):
        timestamp, semicircles = round(time_s - epoch_s), (round(lat * 2**31 / 180), round(lon * 2**31 / 180))
        if compressed and row:
            body += struct.pack(f"{order}Bii", 0xA0 | timestamp & 31, *semicircles)
        else:
            body += struct.pack(f"{order}BIii", 0, timestamp, *semicircles)
    return encode_fit_container(body)


def encode_fit_container(body):
    """Return the FIT messages in `body` with a file header and a CRC-16."""
    data, crc = struct.pack("<BBHI4s", 12, 16, 100, len(body), b".FIT") + body, 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0xA001 * (crc & 1))
    return data + struct.pack("<H", crc)


def encode_sensor_logger(columns, *, sign=1):
    """Return the members of an export with a separate gravity file. `sign` is -1 on iOS."""

    def encode_member(time_s, **values):
        time_columns = {
            "time": (time_s * 1000).round().astype(np.int64) * 10**6,
            "seconds_elapsed": time_s - START_S,
        }
        return encode_csv(time_columns | values)

    track, time_s, zeros = get_fix_columns(columns), columns["time"], np.zeros(len(columns["time"]))
    x, y, z = sign * (get_acceleration(columns) - [[0], [0], [GRAVITY_M_S2]])
    return {
        "Accelerometer.csv": encode_member(time_s, z=z, y=y, x=x),
        "Gravity.csv": encode_member(time_s, z=zeros + sign * GRAVITY_M_S2, y=zeros, x=zeros),
        "Location.csv": encode_member(
            track["time"], speed=track["speed"], longitude=track["lon"], latitude=track["lat"]
        ),
        "Metadata.csv": f"version,device name,recording epoch time\n3,phone,{START_S * 1000:.0f}\n",
        "Annotation.csv": "",
    }


def encode_phyphox(columns, *, delimiter=",", decimal_separator=".", starts=((0, START_S),)):
    """Return the members of an export. `starts` contains the experiment time and Unix time of each start."""

    def encode_member(headers, rows):
        lines = [[f'"{header}"' for header in headers]]
        lines += [
            [v if isinstance(v, str) else f"{v:.12E}".replace(".", decimal_separator) for v in row]
            for row in rows
        ]
        return "".join(delimiter.join(line) + "\n" for line in lines)

    track = get_fix_columns(columns)
    return {
        "Accelerometer.csv": encode_member(
            ["Time (s)", *(f"Acceleration {axis} (m/s^2)" for axis in "xyz")],
            zip(columns["time"] - START_S, *get_acceleration(columns), strict=True),
        ),
        "Location.csv": encode_member(
            ["Time (s)", "Latitude (°)", "Longitude (°)", "Velocity (m/s)"],
            zip(track["time"] - START_S, track["lat"], track["lon"], track["speed"], strict=True),
        ),
        "meta/time.csv": encode_member(
            ["event", "experiment time", "system time"], (('"START"', *s) for s in starts)
        ),
    }


def encode_sensor_logger_json(members):
    """Convert the `members` from `encode_sensor_logger` to the app's JSON export."""
    tables = {name[:-4]: csv.DictReader(io.StringIO(text)) for name, text in members.items()}
    return json.dumps([{"sensor": name} | row for name, rows in tables.items() for row in rows])


def write_files(directory, files):
    for name, content in files.items():
        write_file(directory / name, content)
    return directory


def prefix_names(directory, members):
    return {f"{directory}/{name}": content for name, content in members.items()}


def create_strava_export(columns):
    """Return the members of an export with a ride, a run, a missing activity and a truncated one."""
    gpx = encode_gpx(columns)
    return {
        "activities.csv": "ID,Datum,Name,Art,Datei\n1,x,a,Radfahrt,activities/7.gpx.gz\n"
        "2,x,b,Lauf,activities/8.gpx\n3,x,c,Ride,#error#\n4,x,d,Ride,activities/9.fit\n",
        "activities/7.gpx.gz": gzip.compress(gpx.encode()),
        "activities/8.gpx": gpx,
        "activities/9.fit": encode_fit(columns)[:60],
        "contacts.csv": "name,number\nrider-02,1\n",
        "routes/1.gpx": gpx,
    }
