"""``geoannot simulate``: a synthetic fleet on a real map, with ground truth."""

from pathlib import Path
from typing import Annotated, Any
lazy import shlex

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from geoannot.cli.options import ModeOption
from geoannot.cli.output import print_result
from geoannot.settings import Mode
lazy from geoannot.osm import DEMO_EXTRACT, load_network
lazy from geoannot.simulation.fleet import plan_fleet
lazy from geoannot.simulation.layout import RIDES_DIRECTORY, TRUTH_FILE
lazy from geoannot.simulation.writer import write_fleet


def _create_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def run_command(
    *,
    osm: Annotated[
        Path | None, _create_option("FILE", "The map, as .osm.pbf or .osm. By default the demo's Helsinki.")
    ] = None,
    out: Annotated[Path, _create_option("DIR", "A new or empty directory.")] = Path("simulated"),
    riders: Annotated[int, _create_option("N", "How many riders.")] = 12,
    rides_per_rider: Annotated[int, _create_option("N", "How many rides each makes.")] = 3,
    mode: ModeOption = Mode.BICYCLE,
    seed: Annotated[int, _create_option("N", "Another seed gives other riders and other profiles.")] = 0,
    minutes: Annotated[float, _create_option("N", "About how long a ride takes.")] = 10,
    rate: Annotated[
        float | None, _create_option("HZ", "One sample rate for all phones, not 15 to 200 Hz.")
    ] = None,
    place: Annotated[
        str | None,
        _create_option(
            "NAME", "One place for all phones: handlebar, rack, backpack, pocket; windscreen, console."
        ),
    ] = None,
    vehicles: Annotated[
        str, _create_option("NAME", "training, or the held-out heavy or light.")
    ] = "training",
    roads: Annotated[
        str, _create_option("NAME", "training, or the held-out worn, wavy or asymmetric.")
    ] = "training",
    radius: Annotated[float | None, _create_option("M", "How far from the centre riders live.")] = None,
    wrong_tags: Annotated[float, _create_option("SHARE", "Of the ways whose surface tag is untrue.")] = 0,
    faulty_phones: Annotated[
        float, _create_option("SHARE", "Of the riders whose phone records wrongly.")
    ] = 0,
    false_uploads: Annotated[
        float, _create_option("SHARE", "Of the riders who upload invented shaking.")
    ] = 0,
) -> None:
    """Simulate riders on a map, and write their rides with each street's true roughness and surface."""
    osm = osm or DEMO_EXTRACT
    fleet = plan_fleet(
        load_network(osm),
        riders=riders,
        rides_per_rider=rides_per_rider,
        mode=mode,
        seed=seed,
        minutes=minutes,
        rate_hz=rate,
        place=place,
        vehicles=vehicles,
        roads=roads,
        radius_m=radius,
        wrong_tag_share=wrong_tags,
        faulty_share=faulty_phones,
        false_share=false_uploads,
    )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating rides", total=len(fleet))
        write_fleet(fleet, out, on_ride=lambda: progress.advance(task))
    street_km = fleet.road_profiles.network.length_m[fleet.edges].sum() / 1000
    run = shlex.join(["geoannot", "run", str(out / RIDES_DIRECTORY), "--osm", str(osm)])
    print(f"Simulated {len(fleet)} {mode} rides by {riders} riders on {street_km:.1f} km of streets.")
    print_result(f"The ground truth is in {out / TRUTH_FILE}. To map the rides:\n  {run}")
