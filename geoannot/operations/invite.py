"""``invite``: giving a participant a personal link."""

import re

from geoannot.errors import UsageError
from geoannot.readers.archives import is_hidden
from geoannot.readers.rider_layout import is_reserved_directory_name
from geoannot.storage.database import CampaignDatabase

_VALID_NAME = re.compile(r"[^\W_](?:[\w .'-]{0,58}\w)?")


def invite_participant(database: CampaignDatabase, name: str, *, is_operator: bool | None = None) -> str:
    """Validate `name` as a rider's directory, and return a new token that replaces any earlier one.

    If `is_operator` is None, a participant keeps their role, and a new one is a volunteer.
    """
    if not _VALID_NAME.fullmatch(name):
        raise UsageError(
            f"NAME must be up to 60 letters and digits, separated by spaces, dots or hyphens, got {name!r}."
        )
    if is_reserved_directory_name(name) or is_hidden(name):
        raise UsageError(f"A directory called {name} might not be read as a rider's. Add an initial to NAME.")
    participants = database.list_participants()
    for other in participants:
        # On macOS and Windows the two would share a directory, and see each other's rides.
        if other.name != name and other.name.casefold() == name.casefold():
            raise UsageError(f"{other.name} is already invited. Use that spelling, or another name.")
    if is_operator is None:
        is_operator = any(other.name == name and other.is_operator for other in participants)
    return database.create_token(name, is_operator=is_operator)
