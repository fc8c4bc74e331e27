"""``geoannot iri``: the standard IRI of a surveyed profile."""

import math
from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.output import print_message
lazy from geoannot.operations.profile_iri import compute_profile_iri


def run_command(
    profile: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A table of distances and heights.")
    ],
    segment: Annotated[
        float | None, typer.Option(metavar="M", help="Segment length in metres. By default the full length.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Height column. By default the mean IRI of all tracks.")
    ] = None,
    distance_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="m, km, ft or mi. By default the header's, else m.")
    ] = None,
    height_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="m, cm, mm, ft or in. By default the header's, else m.")
    ] = None,
) -> None:
    """Compute the International Roughness Index of a road profile, and print it as CSV."""
    result = compute_profile_iri(
        profile, segment_m=segment, column=column, distance_unit=distance_unit, height_unit=height_unit
    )
    print("start_m,end_m,iri_m_per_km")
    for start_m, end_m, iri_m_per_km in zip(result.start_m, result.end_m, result.iri_m_per_km, strict=True):
        iri_text = "" if math.isnan(iri_m_per_km) else f"{iri_m_per_km:.4f}"
        print(f"{round(start_m, 4)},{round(end_m, 4)},{iri_text}")
    for note in result.notes:
        print_message(note)
