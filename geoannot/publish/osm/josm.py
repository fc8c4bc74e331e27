"""Write the one-click fixes as a JOSM file.

Uploading a modified way replaces it entirely, so each way must have its exact version, tags and nodes.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from geoannot.analysis.tag_suggestions import TagSuggestion
from geoannot.core.schemas import CREDIT, CREDIT_URL, Result
from geoannot.publish.attribution import format_credit_line
from geoannot.version import __version__
lazy from geoannot.osm.clip import write_nodes

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Node(NamedTuple):
    xml_attributes: dict[str, str]
    tags: dict[str, str]


class _NodeCollector:
    """An osmium handler that copies each node that has a version and a location."""

    def __init__(self) -> None:
        self.nodes: dict[int, _Node] = {}

    def node(self, node: Any) -> None:  # osmium requires this name
        location = node.location
        if node.version and location.valid():
            lat, lon = _format_degrees(location.lat), _format_degrees(location.lon)
            xml_attributes = {"id": str(node.id), "version": str(node.version), "lat": lat, "lon": lon}
            self.nodes[node.id] = _Node(xml_attributes, dict(node.tags) if node.tags else {})


def write_josm(result: Result, fixes: list[TagSuggestion], path: Path) -> dict[str, list[int]]:
    """Write the `fixes` that are safe to upload to `path`, and return the other ways' ids by reason."""
    way_table = result.network.ways.select(["osm_way_id", "version", "node_ids"])
    ways = way_table.take([fix.way.way_index for fix in fixes]).to_pylist() if fixes else []
    node_ids = {node_id for way in ways if way["version"] for node_id in way["node_ids"] if node_id > 0}
    collector = _NodeCollector()
    if result.extract and node_ids:
        write_nodes(result.extract, node_ids, collector)

    included_ways, omitted_way_ids = [], defaultdict(list)
    for fix, way in zip(fixes, ways, strict=True):
        way["tags"] = {**fix.way.tags, fix.key: fix.value}
        if reason := fix.no_fix_reason or _find_omission_reason(result, way, collector.nodes):
            omitted_way_ids[reason].append(way["osm_way_id"])
        else:
            included_ways.append(way)

    # JOSM warns before uploading a file with upload="false", and refuses one with upload="never".
    upload = "never" if result.settings.simulated or result.settings.private else "false"
    generator = f"geoannot {__version__}"
    root = etree.Element(
        "osm", version="0.6", upload=upload, generator=generator, copyright=CREDIT, attribution=CREDIT_URL
    )
    advice = "Do not upload it." if result.settings.private else "Check each before uploading it."
    comments = [
        format_credit_line(result),
        f"Each way has gained one surface tag. {advice}",
    ]
    for reason, way_ids in omitted_way_ids.items():
        comments.append(f"Left out, as {reason}: way {', '.join(map(str, way_ids))}.")
    root.extend(etree.Comment(f" {comment} ") for comment in comments)
    _append_elements(root, included_ways, collector.nodes)
    path.write_bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True))
    return omitted_way_ids


def _find_omission_reason(result: Result, way: Mapping[str, Any], nodes: Mapping[int, _Node]) -> str:
    """Return why `way` cannot be written with its exact content, or an empty string."""
    if result.extract is None:
        return "the map did not come from an extract file"
    if not way["version"]:
        return "the extract has no version numbers"
    if not all(node_id in nodes for node_id in way["node_ids"]):
        return "the extract lacks some nodes or their version numbers"
    tag_sets = [way["tags"], *(nodes[node_id].tags for node_id in way["node_ids"])]
    if _INVALID_XML_CHARACTER.search(
        "".join(key + value for tags in tag_sets for key, value in tags.items())
    ):
        return "a tag has a character that XML cannot hold"
    return ""


def _append_elements(
    root: etree._Element, ways: Sequence[Mapping[str, Any]], nodes: Mapping[int, _Node]
) -> None:
    """Append to `root` the `nodes` that `ways` refer to, followed by `ways` flagged as modified."""
    for node_id in sorted({*way["node_ids"] for way in ways}):
        _append_tags(etree.SubElement(root, "node", nodes[node_id].xml_attributes), nodes[node_id].tags)
    for way in ways:
        element = etree.SubElement(
            root, "way", id=str(way["osm_way_id"]), version=str(way["version"]), action="modify"
        )
        for node_id in way["node_ids"]:
            etree.SubElement(element, "nd", ref=str(node_id))
        _append_tags(element, way["tags"])


def _append_tags(element: etree._Element, tags: Mapping[str, str]) -> None:
    for key, value in tags.items():
        etree.SubElement(element, "tag", k=key, v=value)


def _format_degrees(degrees: float) -> str:
    """Format `degrees` at OSM's precision of seven decimals, without trailing zeros."""
    return f"{degrees:.7f}".rstrip("0").rstrip(".")
