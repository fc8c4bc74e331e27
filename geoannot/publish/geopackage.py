"""Write the tables as a GeoPackage with a QGIS style in the map's colours."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyogrio

from geoannot.core.schemas import Result
from geoannot.publish.attribution import build_run_metadata, format_credit_line
from geoannot.publish.templating import render_template

# Little-endian WKB headers of a LineString, and of a MultiLineString with one part.
_LINE_HEADER = b"\x01\x02\x00\x00\x00"
_SINGLE_PART_MULTI_LINE_HEADER = b"\x01\x05\x00\x00\x00\x01\x00\x00\x00"


def write_geopackage(result: Result, path: Path) -> None:
    """Write the layers ``edges`` and ``sections`` of `result` to `path`, each with a default style."""
    # A layer has a single geometry type, and some edges are multi-lines, so all edges are promoted.
    wkb = result.edges["geometry"]
    promoted_wkb = pc.binary_join_element_wise(_SINGLE_PART_MULTI_LINE_HEADER, wkb, b"")
    wkb = pc.if_else(pc.starts_with(wkb, _LINE_HEADER), promoted_wkb, wkb)
    edges = result.edges.drop_columns("geometry").append_column("geometry", wkb)
    layers = {"edges": (edges, "MultiLineString"), "sections": (result.sections, "LineString")}
    style_qml = render_template("style.qml", limits=result.settings.iri_class_limits_m_per_km)
    timestamp = f"{result.network.extract_date or '1970-01-01'}T00:00:00.000Z"
    styles = [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": layer,
            "f_geometry_column": "geometry",
            "styleName": "roughness",
            "styleQML": style_qml,
            "styleSLD": "",
            "useAsDefault": True,
            "description": "Roughness class; dotted where only one rider measured it",
            "owner": "",
            "ui": "",
            "update_time": timestamp,  # QGIS sorts by this column, and loads no style if it is absent
        }
        for layer in layers
    ]

    path.unlink(missing_ok=True)
    # Without OGR_CURRENT_DATE, GDAL writes the current time, and the file is not reproducible.
    gdal_options = {"OGR_CURRENT_DATE": timestamp, "OGR_SQLITE_SYNCHRONOUS": "OFF"}
    previous_options = {name: pyogrio.get_gdal_config_option(name) for name in gdal_options}
    pyogrio.set_gdal_config_options(gdal_options)
    try:
        for layer, (table, geometry_type) in layers.items():
            pyogrio.write_arrow(
                table,
                path,
                layer=layer,
                driver="GPKG",
                geometry_name="geometry",
                geometry_type=geometry_type,
                crs="EPSG:4326",
                layer_metadata=build_run_metadata(result),
                dataset_options={"VERSION": "1.2"},  # older QGIS releases warn about later versions
                layer_options={"GEOMETRY_NAME": "geometry", "DESCRIPTION": format_credit_line(result)},
            )
        pyogrio.write_arrow(
            pa.Table.from_pylist(styles),
            path,
            layer="layer_styles",
            driver="GPKG",
            layer_options={"FID": "id"},
        )
    finally:
        pyogrio.set_gdal_config_options(previous_options)
