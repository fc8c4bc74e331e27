"""Read GPX and TCX tracks."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import IO

import numpy as np
from lxml import etree

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Clock, Problem
from geoannot.errors import RideError
from geoannot.readers.archives import read_bytes
from geoannot.readers.raw import CONVERT_TO_GPX, FIX_COLUMNS, TRUNCATED_FILE, RawRecording, parse_number
from geoannot.readers.timestamps import parse_text_times

MAX_XML_BYTES = 64 << 20
"""A day at one fix per second has about 50 MB as TCX."""

# The role of each element, by its local name. Namespaces are ignored, because extensions differ by app.
_GPX_ROLES = frozendict(
    type="sport",
    trkseg="segment",
    trkpt="point",
    time="time",
    ele="height",
    speed="speed",
    accuracy="accuracy",
    accuracy_horizontal="accuracy",
)
_TCX_ROLES = frozendict(
    Trackpoint="point",
    Time="time",
    Speed="speed",
    LatitudeDegrees="lat",
    LongitudeDegrees="lon",
    AltitudeMeters="height",
)
_FORMAT_BY_ROOT_TAG = frozendict(gpx=("gpx", _GPX_ROLES), TrainingCenterDatabase=("tcx", _TCX_ROLES))
_STRAVA_SPORTS = frozendict({"1": "ride", "4": "hike", "9": "run", "10": "walk", "17": "virtual ride"})
_PARSER_OPTIONS = frozendict(
    resolve_entities=False, no_network=True, remove_blank_text=True, remove_comments=True, collect_ids=False
)
_DECLARATION_PREFIX = re.compile(rb"[^<]*(?=<\?xml)")
_DOCUMENT_END = re.compile(rb"</(\w+:)?(gpx|TrainingCenterDatabase)>")
_POINT_START = re.compile(rb"<(?:\w+:)?(?:trkpt|Trackpoint)\b")
_POINT_TAGS = ("{*}trkpt", "{*}Trackpoint")
# The `creator` of GPX files from route planners, and from apps that also record, but then write times.
_PLANNERS = re.compile(r"brouter|bikerouter|graphhopper|openrouteservice|osrm|cycle\.travel|valhalla", re.I)
_PLANNERS_AND_RECORDERS = re.compile(
    r"komoot|ridewithgps|garmin connect|strava|outdooractive|bikemap|mapy|gpx\.studio|plotaroute", re.I
)


def read_xml(stream: IO[bytes]) -> RawRecording:
    """Read the GPX or TCX file in `stream`. Entities are never expanded, and nothing external is fetched."""
    data = read_bytes(stream, max_bytes=MAX_XML_BYTES, format_name="GPX and TCX")
    if prefix := _DECLARATION_PREFIX.match(data):  # Strava writes spaces there, which XML forbids
        data = data[prefix.end() :]
    problems: list[Problem] = []
    try:
        root = etree.fromstring(data, etree.XMLParser(**_PARSER_OPTIONS))
    except etree.XMLSyntaxError as error:
        if _DOCUMENT_END.search(data[-4096:]):
            root, problems = _recover_xml(data, error)
        else:
            root, problems = _parse_truncated_xml(data), [TRUNCATED_FILE]
        if root is None:
            raise RideError(
                "damaged", f"The XML file is damaged or truncated at line {error.lineno}. Export it again."
            ) from error
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise RideError(
            "xml_entities",
            "The file declares XML entities, which no app writes and geoannot does not expand.",
        )
    if (root_tag := root.tag.rpartition("}")[2]) == "kml":
        raise RideError("unknown_format", f"The file is a KML track. {CONVERT_TO_GPX}")
    if root_tag not in _FORMAT_BY_ROOT_TAG:
        raise RideError("unknown_format", f"The file is XML ({root_tag[:40]}), but neither GPX nor TCX.")
    format_name, roles = _FORMAT_BY_ROOT_TAG[root_tag]
    recording = RawRecording(format=format_name, clock=Clock.NONE, problems=problems)
    _read_points(root, roles, recording)
    if _is_planned_route(root, recording):
        raise RideError(
            "planned_route", "The file is a planned route, not a recording, so it may never have been ridden."
        )
    return recording


def _is_planned_route(root: etree._Element, recording: RawRecording) -> bool:
    if not len(recording.fixes["lat"]):
        return next(root.iter("{*}rtept", "{*}Course"), None) is not None
    creator = root.get("creator", "")
    is_untimed = recording.clock is Clock.NONE
    return bool(_PLANNERS.search(creator) or (is_untimed and _PLANNERS_AND_RECORDERS.search(creator)))


def _recover_xml(data: bytes, error: etree.XMLSyntaxError) -> tuple[etree._Element | None, list[Problem]]:
    """Parse `data`, which is complete but has the syntax `error`, with libxml2's recovery."""
    root = etree.fromstring(data, etree.XMLParser(recover=True, **_PARSER_OPTIONS))
    point_count = 0 if root is None else sum(1 for _ in root.iter(*_POINT_TAGS))
    if point_count < 2:
        return None, []
    message = (
        f"The file is not valid XML ({error.msg[:100]}). {point_count:,} of its "
        f"{len(_POINT_START.findall(data)):,} points were recovered."
    )
    return root, [Problem("invalid_xml", message)]


def _parse_truncated_xml(data: bytes) -> etree._Element | None:
    """Return the root of `data` up to its last complete point, or None if fewer than two points remain."""
    last_points: list[etree._Element] = []
    stream = io.BytesIO(data.rstrip(b"\0"))
    with suppress(etree.XMLSyntaxError):
        for _, point in etree.iterparse(stream, ("start",), tag=_POINT_TAGS, **_PARSER_OPTIONS):
            last_points = [*last_points[-2:], point]
    if len(last_points) < 3:
        return None
    last_points[-1].getparent().remove(last_points[-1])  # it may end within a number
    return last_points[0].getroottree().getroot()


def _read_points(root: etree._Element, roles: Mapping[str, str], recording: RawRecording) -> None:
    """Set the fixes, clock, segments and sports of `recording` from the elements under `root`."""
    get_role = cache(lambda tag: roles[tag.rpartition("}")[2]])
    tags = [f"{{*}}{tag}" for tag in roles]
    # Each quantity is stored by point index, because any point may lack any quantity.
    texts: dict[str, dict[int, str | None]] = defaultdict(dict)
    lat_texts, lon_texts, point_index = texts["lat"], texts["lon"], -1
    segment_starts, sports = [], {}
    strava_sports: Mapping[str, str] = _STRAVA_SPORTS if "Strava" in root.get("creator", "") else {}
    for track in root.iter("{*}trk", "{*}Activity"):
        track_start = point_index + 1
        segment_starts.append(track_start)
        sports[track_start] = track.get("Sport", "")
        for element in track.iter(*tags):
            role = get_role(element.tag)
            if role == "point":
                point_index += 1
                if (lat_text := element.get("lat")) is not None:
                    lat_texts[point_index], lon_texts[point_index] = lat_text, element.get("lon")
            elif role == "segment":
                segment_starts.append(point_index + 1)
            elif role == "sport" and point_index < track_start:
                sport = (element.text or "").strip()
                sports[track_start] = strava_sports.get(sport, sport)
            elif point_index >= track_start:
                texts[role].setdefault(point_index, element.text)

    points = sorted(lat_texts.keys() & lon_texts.keys())
    for name in FIX_COLUMNS[1:]:
        if name in texts:
            recording.fixes[name] = _parse_floats(list(map(texts[name].get, points)))
    if "time" in texts:
        recording.fixes["time"], recording.clock = parse_text_times(list(map(texts["time"].get, points)))
    recording.segment_starts = np.searchsorted(points, segment_starts).tolist()
    # A track without points has the same first fix as the next track, which replaces it.
    sport_by_fix = dict(zip(np.searchsorted(points, list(sports)).tolist(), sports.values(), strict=True))
    recording.sports = [(fix, sport) for fix, sport in sport_by_fix.items() if fix < len(points) or not fix]


def _parse_floats(texts: list[str | None]) -> FloatArray:
    try:
        return np.array(texts, float)
    except ValueError:  # some apps write the decimal comma of their locale
        return np.array([parse_number(text and text.replace(",", ".")) for text in texts])
