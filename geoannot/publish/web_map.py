"""Write the web map: a static page, its tiles and its assets, with no external requests."""

import base64
import json
from functools import partial
from pathlib import Path

import xxhash

from geoannot.analysis.repair_segments import RepairSegments
from geoannot.core.schemas import Result
from geoannot.publish.attribution import build_osm_metadata
from geoannot.publish.templating import render_template
from geoannot.publish.tiles import write_result_tiles
from geoannot.publish.web_map_data import build_edge_index, build_page_data
from geoannot.storage.files import compute_checksum

ASSET_DIRECTORY = Path(__file__).with_name("web")
MAX_EMBEDDED_BYTES = 8_000_000
"""An archive up to this size is also embedded in a script, because a page on file:// cannot fetch files."""


def write_web_map(result: Result, directory: Path, *, segments: RepairSegments | None = None) -> None:
    """Write ``index.html``, ``edges.pmtiles`` and ``assets/`` into `directory`.

    By default, `segments` is computed from `result`.
    """
    assets = directory / "assets"
    asset_versions = {}
    for source in [*ASSET_DIRECTORY.glob(pattern) for pattern in ("*.js", "*.css", "*.svg", "vendor/*")]:
        name = source.relative_to(ASSET_DIRECTORY).as_posix()
        (assets / name).parent.mkdir(parents=True, exist_ok=True)
        content = source.read_bytes()
        (assets / name).write_bytes(content)
        asset_versions[name] = xxhash.xxh3_64_hexdigest(content)

    archive = directory / "edges.pmtiles"
    bounds = write_result_tiles(result, archive)
    page_data = build_page_data(result, segments or RepairSegments(result)) | {"bounds": bounds}
    render_page = partial(
        render_template,
        "index.html",
        metadata=build_osm_metadata(result.network.extract_date),
        manifest=result.manifest,
        settings=result.settings,
        asset_versions=asset_versions,
    )
    # The id changes with anything that the page displays. See web/release.js for its use.
    content = (render_page(release_id="") + json.dumps(page_data)).encode() + compute_checksum(archive)
    release_id = xxhash.xxh3_64_hexdigest(content)
    (directory / "index.html").write_text(render_page(release_id=release_id), newline="\n")

    _write_constant_script(assets / "data.js", "DATA", page_data | {"releaseId": release_id})
    _write_constant_script(assets / "edges.js", "EDGE_INDEX", build_edge_index(result))
    is_embedded = archive.stat().st_size <= MAX_EMBEDDED_BYTES
    encoded_archive = base64.b64encode(archive.read_bytes()).decode() if is_embedded else None
    _write_constant_script(assets / "tiles.js", "EMBEDDED_TILES", encoded_archive)


def _write_constant_script(path: Path, name: str, value: object) -> None:
    """Write a script that defines the global constant `name` as the JSON `value`."""
    path.write_text(f"const {name} = {json.dumps(value, separators=(',', ':'))};\n", newline="\n")
