import msgspec
import pytest

from geoannot.core.ride import Problem
from geoannot.preprocessing.metadata import RideMetadata
from tests.preprocessing.factories import RIDE, create_ride
from tests.readers.factories import get_fix_columns, get_motion_columns


@pytest.mark.parametrize("codec", [msgspec.json, msgspec.msgpack])
@pytest.mark.parametrize(
    "metadata",
    [
        *(
            RideMetadata.from_ride(create_ride(select(RIDE)))
            for select in (dict, get_fix_columns, get_motion_columns)
        ),
        RideMetadata.from_skipped_file("notes.txt", Problem("no_rows", "The file has no rows.")),
    ],
)
def test_serialization_preserves_values_and_types(codec, metadata):
    decoded = codec.decode(codec.encode(metadata), type=RideMetadata)
    assert decoded == metadata
    assert decoded.usable is metadata.usable
    assert decoded.clock is metadata.clock
    assert all(isinstance(problem, Problem) for problem in decoded.problems)
