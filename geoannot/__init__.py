"""Street roughness and surface maps from many people's phone recordings of their rides."""

lazy from geoannot.errors import GeoannotError
lazy from geoannot.matching import match
lazy from geoannot.osm import load_network
lazy from geoannot.pipeline import run
lazy from geoannot.preprocessing import read_ride

__all__ = ["GeoannotError", "__version__", "load_network", "match", "read_ride", "run"]
