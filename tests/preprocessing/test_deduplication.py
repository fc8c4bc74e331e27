from hypothesis import given
from hypothesis import strategies as st

from geoannot.preprocessing.deduplication import find_duplicates
from geoannot.preprocessing.metadata import RideMetadata
from tests.preprocessing.factories import RIDE_WITH_OTHER_STOPS, RIDE_WITH_STOPS, create_ride, select_rows
from tests.readers.factories import get_acceleration, get_fix_columns, replace_acceleration


def create_variants():
    """Return the metadata of a ride, of its duplicates, and of similar rides that are not duplicates."""
    columns, fixes = RIDE_WITH_STOPS, get_fix_columns(RIDE_WITH_STOPS)
    other_accel_m_s2 = get_acceleration(RIDE_WITH_OTHER_STOPS) * [[1], [1], [1.1]]
    variants = {
        "full": columns,
        "full, renamed": columns,
        "truncated": select_rows(columns, slice(6000)),
        "rounded track": fixes | {"lat": fixes["lat"].round(5)},
        "trimmed track": select_rows(fixes, slice(20, -30)),
        "untimed track": {"lat": fixes["lat"], "lon": fixes["lon"]},
        "adjacent rider": fixes | {"lon": fixes["lon"] + 6e-5},
        "other phone": replace_acceleration(columns, other_accel_m_s2),
        "next day": columns | {"time": columns["time"] + 86_400},
    }
    return [RideMetadata.from_ride(create_ride(variant, file=name)) for name, variant in variants.items()]


@given(st.permutations(create_variants()))
def test_duplicates_are_independent_of_order(recordings):
    originals = {
        recordings[duplicate].file: recordings[original].file
        for duplicate, original in find_duplicates(recordings).items()
    }
    assert originals == dict.fromkeys(
        ("full, renamed", "truncated", "rounded track", "trimmed track", "untimed track"), "full"
    )
