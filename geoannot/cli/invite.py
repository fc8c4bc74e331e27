"""``geoannot invite``."""

from typing import Annotated

import typer

from geoannot.cli.options import DEFAULT_HOST, DEFAULT_PORT, StoreOption
from geoannot.cli.output import escape_control_characters, print_message
from geoannot.errors import UsageError
from geoannot.settings import DEFAULT_STORE_DIRECTORY
lazy from geoannot.operations.invite import invite_participant
lazy from geoannot.storage.database import LINK_PATH, CampaignDatabase
lazy from geoannot.storage.store import Store


def run_command(
    name: Annotated[
        str | None, typer.Argument(help="Also names their directory. Omit it to list the participants.")
    ] = None,
    *,
    url: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address at which volunteers reach the server.")
    ] = f"http://{DEFAULT_HOST}:{DEFAULT_PORT}",
    operator: Annotated[
        bool | None,
        typer.Option(
            "--operator/--volunteer",
            help="A link to the dashboard, or for uploads.",
            show_default="their present role, or volunteer",
        ),
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Revoke their link. Their rides stay.")] = False,
    store: StoreOption = DEFAULT_STORE_DIRECTORY,
) -> None:
    """Give a volunteer a personal upload link, which replaces any earlier one."""
    database = CampaignDatabase(Store.open(store))
    if name is None and operator is None and not revoke:
        for participant in database.list_participants():
            consent = "agreed" if participant.has_consented else "not yet agreed"
            state = (
                "operator" if participant.is_operator else consent
            ) + ", revoked" * participant.is_revoked
            print(f"{escape_control_characters(participant.name)}\t{state}")
    elif name is None:
        raise UsageError("--operator, --volunteer and --revoke require a NAME.")
    elif revoke:
        if not database.revoke_token(name):
            raise UsageError(f"No one called {name} is invited. `geoannot invite` lists who is.")
        print_message(f"The link of {name} no longer works.")
    else:
        token = invite_participant(database, name, is_operator=operator)
        print(url.rstrip("/") + LINK_PATH.format(token=token))
        invited = database.get_participant_by_token(token)
        role = "operator's" if invited and invited.is_operator else "volunteer's"
        print_message(
            f"Send this {role} link to {name} alone. It is not stored, so it cannot be shown again."
        )
