"""Compare the sport that a file names with the travel mode that is being mapped."""

import re

from geoannot.readers.tabular.headers import normalize_header
from geoannot.settings import Mode

# The first matching pattern decides. Indoor rides come first, because they can contain real coordinates.
_MODES_BY_SPORT_PATTERN: tuple[tuple[str, tuple[Mode, ...]], ...] = (
    ("virtual|virtuel|indoor|treadmill|trainer|spinning|esport|zwift", ()),
    ("motor|driving|^car$|^auto", (Mode.CAR,)),
    ("scooter", (Mode.SCOOTER,)),
    ("cycl|bik|ride|^rad|fahrrad|v[eé]lo|fiets|bici|mtb", (Mode.BICYCLE, Mode.SCOOTER)),
    ("run|walk|hik|jog|lauf|wander|spazier|wheelchair", (Mode.WALK,)),
    (
        "swim|paddl|rowing|kayak|canoe|sail|surf|boat|raft|ski|snow|skat|golf|climb|mountaineer|fly|horse"
        "|workout|training|fitness|yoga|soccer|tennis|basketball|football|^train$|transition"
        "|glid|hunt|fish|div(e|ing)|boarding|tubing|snorkel|tactical|jump|box|ball|hiit|intensity|racket"
        r"|racquet|meditat|cricket|rugby|hockey|lacrosse|martial|danc|elliptical|stair|pilates|squash"
        r"|badminton|padel|crossfit|cardio|^sport\d+$",
        (),
    ),
)


def find_sport_modes(sport: str) -> tuple[Mode, ...] | None:
    """Return the modes that `sport` is compatible with, or None for an uninformative name like "other"."""
    name = normalize_header(sport[:100])
    return next((modes for pattern, modes in _MODES_BY_SPORT_PATTERN if re.search(pattern, name)), None)


def matches_mode(sport: str, mode: Mode) -> bool | None:
    """Return whether `sport` is compatible with `mode`, or None if its name is uninformative."""
    modes = find_sport_modes(sport)
    return None if modes is None else mode in modes
