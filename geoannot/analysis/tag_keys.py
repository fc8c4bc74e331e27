"""Infer from a way's tags which OSM key describes the part of the way that was travelled on."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from geoannot.core.osm_tags import MAIN_ROADS, PATHS, SHARED_STREETS
from geoannot.settings import Mode

_CYCLEWAY_KEYS = ("cycleway", "cycleway:both", "cycleway:right", "cycleway:left")
_SIDEWALK_KEYS = ("sidewalk", "sidewalk:both", "sidewalk:right", "sidewalk:left")
_BICYCLE_ACCESS_KEYS = ("bicycle", "bicycle:forward", "bicycle:backward")
_ACCESS_ALLOWED_VALUES = ("yes", "designated", "permissive")
_PARTIAL_SURFACE_KEYS = frozenset(
    f"surface:{suffix}" for suffix in ("forward", "backward", "left", "right", "lanes", "middle")
)


class WayPart(NamedTuple):
    """The part of a way that the measurements describe.

    Attributes
    ----------
    key_prefix
        The prefix of the part's ``surface`` and ``smoothness`` keys.
    review_reason
        Why a mapper must check the way before tagging it; empty if the key is certain.
    """

    key_prefix: str = ""
    review_reason: str = ""

    def get_existing_tags(self, tags: Mapping[str, str], key: str) -> dict[str, str]:
        """Return the `tags` that specify `key` for any part that may have been travelled on."""
        if self.review_reason:
            names = (key, self.key_prefix + key, *(f"{side}:{key}" for side in _CYCLEWAY_KEYS))
            return {name: tags[name] for name in names if name in tags}
        return next(({name: tags[name]} for name in (self.key_prefix + key, key) if name in tags), {})


def infer_travelled_part(
    tags: Mapping[str, str], modes: Collection[str], *, measured_surface: str | None
) -> WayPart | None:
    """Return the part of a way with `tags` on which travellers of `modes` recorded `measured_surface`.

    Return None if they were probably on another way, or if the way is not one to tag.
    """
    highway = tags["highway"]
    if highway in ("steps", "construction") or tags.get("area") == "yes":
        return None
    has_cyclists, has_walkers = Mode.BICYCLE in modes or Mode.SCOOTER in modes, Mode.WALK in modes
    part: WayPart | None
    if tags.get("segregated") == "yes" or (
        highway in PATHS and ("cycleway:surface" in tags or "footway:surface" in tags)
    ):
        if has_cyclists == has_walkers:
            return WayPart("cycleway:", "The path has two parts, and either may have been used.")
        part = WayPart("cycleway:" if has_cyclists else "footway:")
    elif highway in PATHS:
        part = WayPart() if has_cyclists or has_walkers else None
    else:
        part = _infer_road_part(tags, measured_surface, has_cyclists=has_cyclists, has_walkers=has_walkers)
    if part and not part.review_reason and (reason := _find_general_review_reason(tags)):
        return WayPart(part.key_prefix, reason)
    return part


def _infer_road_part(
    tags: Mapping[str, str], measured_surface: str | None, *, has_cyclists: bool, has_walkers: bool
) -> WayPart | None:
    if has_cyclists:
        key_by_value = {tags[key]: key for key in _CYCLEWAY_KEYS if key in tags}
        if "separate" in key_by_value or "use_sidepath" in map(tags.get, _BICYCLE_ACCESS_KEYS):
            return None
        if track_key := key_by_value.get("track") or key_by_value.get("opposite_track"):
            return WayPart(f"{track_key}:", "GPS cannot tell the cycle track from the carriageway.")
        # A side street of sett may have asphalt lanes, but a lane on an asphalt main road is only painted.
        is_lane_painted = (
            measured_surface == "asphalt"
            and tags["highway"] in MAIN_ROADS
            and not any("surface" in key for key in tags)
        )
        if ("lane" in key_by_value or "opposite_lane" in key_by_value) and not is_lane_painted:
            return WayPart("", "The cycle lane may differ from the rest of the carriageway.")
        if any(tags.get(f"{key}:bicycle") in _ACCESS_ALLOWED_VALUES for key in _SIDEWALK_KEYS):
            return WayPart(
                "", "Cycling is allowed on the sidewalk, which GPS cannot tell from the carriageway."
            )
        if tags.get("bicycle") == "no":
            return WayPart("", "Cycling is not allowed here, so the riders may have been beside it.")
    if has_walkers and tags["highway"] not in SHARED_STREETS:
        if "separate" in map(tags.get, _SIDEWALK_KEYS) and not has_cyclists:
            return None
        return WayPart("", "Walkers may have been on the sidewalk.")
    return WayPart()


def _find_general_review_reason(tags: Mapping[str, str]) -> str:
    """Return a reason for review that applies to every mode, or an empty string."""
    if tags.get("bridge", "no") != "no":
        return "A bridge's deck may be wood or metal, which geoannot does not know."
    if not _PARTIAL_SURFACE_KEYS.isdisjoint(tags):
        return "Its lanes or sides have surface tags of their own."
    return ""
