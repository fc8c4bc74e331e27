"""Loaders of the real recordings with GPS in ``surveys`` of the shared data. Each set is one vehicle.

Labels are loaded separately from the rides, because a label in a ride counts as evidence.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

import pandas as pd

from benchmarks.harness import SHARED_DATA
from geoannot import load_network, read_ride
from geoannot.settings import Mode, Settings

SURVEY_DIRECTORY = SHARED_DATA / "surveys"
UNFILTERED_SETTINGS = Settings(privacy_radius_m=0, min_riders=1)
"""Settings under which every measured section is published."""


@dataclass(frozen=True)
class Survey:
    """One set of recordings, in the directory `name` of `SURVEY_DIRECTORY`.

    Attributes
    ----------
    title
        The name in the "data" column of the table.
    mode
        The mode that the rides are read with by default.
    extract_name
        The OSM file. ``drawn.osm.pbf`` is drawn from the set's own tracks, and has no tags.
    """

    name: str
    title: str
    mode: Mode
    extract_name: str = "drawn.osm.pbf"

    @property
    def directory(self):
        return SURVEY_DIRECTORY / self.name

    @property
    def extract(self):
        return self.directory / self.extract_name

    @property
    def ride_directory(self):
        """The directory to pass to ``geoannot run``. It contains one rider."""
        return self.directory / "rides"

    @property
    def settings(self):
        """`UNFILTERED_SETTINGS` with the mode of this set."""
        return replace(UNFILTERED_SETTINGS, mode=self.mode)


NEUKOELLN = Survey("neukoelln", "Neukölln", Mode.BICYCLE, "streets.osm.pbf")
GUWAHATI = Survey("guwahati", "Guwahati", Mode.BICYCLE)
VERMONT = Survey("vermont", "Vermont", Mode.CAR)
PEMALANG = Survey("pemalang", "Pemalang", Mode.CAR)
"""A motorcycle, for which geoannot has no mode. Of the existing modes, only the car has its speeds."""
SURVEYS = (NEUKOELLN, GUWAHATI, VERMONT, PEMALANG)


@cache
def load_survey_network(survey):
    """Load the street network of `survey`."""
    return load_network(survey.extract)


def list_ride_paths(survey):
    """Return the ride files of `survey` by ride name, which is the file name without extensions."""
    return {path.name.partition(".")[0]: path for path in sorted(survey.ride_directory.glob("*/*"))}


@cache
def load_rides(survey, mode=None):
    """Read the rides of `survey` by ride name, without labels, as `mode` or by default ``survey.mode``."""
    return frozendict(
        (name, replace(read_ride(path, mode=mode or survey.mode), labels=()))
        for name, path in list_ride_paths(survey).items()
    )


def group_rides_by_day(rides):
    """Group `rides`, a mapping from name to dated ride, into such mappings by UTC start date, in order."""
    days = {}
    for name, ride in sorted(rides.items(), key=lambda item: item[1].track.time_s[0]):
        days.setdefault(datetime.fromtimestamp(ride.track.time_s[0], UTC).date(), {})[name] = ride
    return days


def load_neukoelln_labels():
    """Load the rider's label at each fix: ride (its name), time, lat, lon, surface and smoothness."""
    return pd.read_csv(NEUKOELLN.directory / "labels.csv.gz", dtype={"ride": str})


def load_vermont_events():
    """Load the events that a passenger logged: event, time, lat and lon."""
    return pd.read_csv(VERMONT.directory / "events.csv")


def load_guwahati_defects():
    """Load the photographed damage: lat, lon, and the model-labelled defect_type and severity."""
    return pd.read_csv(GUWAHATI.directory / "photographed-defects.csv")
