"""The licence, attribution and provenance metadata of published files."""

from geoannot.core.schemas import CREDIT, CREDIT_URL, FORMAT_VERSION, LICENCE, Result
from geoannot.version import __version__

SIMULATED_WARNING = "SIMULATED riders: these values say nothing about the real streets."
PRIVATE_WARNING = "PRIVATE: this file shows where riders live. Do not share it."


def build_osm_metadata(extract_date: str | None) -> dict[str, str]:
    """Build the metadata of a file that contains geometry from an OSM extract of `extract_date`."""
    return {
        "credit": CREDIT,
        "credit_url": CREDIT_URL,
        "licence": LICENCE,
        "extract_date": extract_date or "unknown",
        "format_version": str(FORMAT_VERSION),
        "geoannot_version": __version__,
    }


def build_run_metadata(result: Result) -> dict[str, str]:
    """Build the metadata of a file that publishes `result`."""
    return {
        "title": result.settings.title,
        "simulated": str(result.settings.simulated).lower(),
        "private": str(result.settings.private).lower(),
        **build_osm_metadata(result.network.extract_date),
    }


def format_credit_line(result: Result) -> str:
    """Format the attribution of `result` as one human-readable line."""
    extract_date = result.network.extract_date or "unknown date"
    line = f"{CREDIT} ({CREDIT_URL}), {LICENCE}, extract of {extract_date}."
    line = f"{SIMULATED_WARNING} {line}" if result.settings.simulated else line
    return f"{PRIVATE_WARNING} {line}" if result.settings.private else line
