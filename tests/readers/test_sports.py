from fitdecode.profile import FIELD_TYPES

from geoannot.readers.sports import matches_mode
from geoannot.settings import Mode


def test_only_the_cycling_and_unspecific_sports_of_fit_can_be_rides():
    names = [*FIELD_TYPES["sport"].enum.values(), "sport 81"]
    accepted = {name for name in names if matches_mode(name, Mode.BICYCLE) is not False}
    assert accepted == {"cycling", "e_biking", "generic", "multisport", "all"}
