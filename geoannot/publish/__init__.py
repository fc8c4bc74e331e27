"""Write the files of the public output directory."""

from pathlib import Path

# These imports are lazy so that importing one writer does not import all the others.
lazy from geoannot.analysis.repair_segments import RepairSegments
lazy from geoannot.core.schemas import Manifest, Result
lazy from geoannot.publish.attribution import build_run_metadata
lazy from geoannot.publish.geopackage import write_geopackage
lazy from geoannot.publish.osm import write_suggestions
lazy from geoannot.publish.raster import write_raster
lazy from geoannot.publish.report import write_report
lazy from geoannot.publish.spreadsheet import write_spreadsheet
lazy from geoannot.publish.web_map import write_web_map
lazy from geoannot.storage.geoparquet import write_geoparquet


def write_outputs(result: Result, directory: Path) -> Manifest:
    """Write every output file except ``manifest.json``.

    Parameters
    ----------
    result
        The result to publish. It is not modified.
    directory
        An existing directory.

    Returns
    -------
    Manifest
        A copy of `result.manifest`, with ``osm_suggestions`` added.
    """
    metadata = build_run_metadata(result)
    write_geoparquet(result.edges, directory / "edges.parquet", metadata=metadata)
    write_geoparquet(result.sections, directory / "sections.parquet", metadata=metadata)
    write_geopackage(result, directory / "edges.gpkg")
    write_spreadsheet(result, directory / "edges.csv")
    write_raster(result, directory / "roughness.tif")
    segments = RepairSegments(result)
    write_report(result, directory, segments=segments)
    write_web_map(result, directory, segments=segments)
    return {**result.manifest, "osm_suggestions": write_suggestions(result, directory)}
