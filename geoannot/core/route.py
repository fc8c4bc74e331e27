"""The result of map matching: the edges that a ride traversed, and the position of each fix on them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
lazy import shapely

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.network import Network
from geoannot.core.ride import Ride


@dataclass(frozen=True, eq=False, kw_only=True)
class Route:
    """A ride matched to a network, as `geoannot.match` returns it.

    A traversal is an interval of one edge, ridden in one direction. A segment is a sequence of connected
    traversals, which starts and ends at a fix. The tables call them ``stretch`` and ``piece``.

    Attributes
    ----------
    ride, network
        The inputs of the match.
    edge, from_m, to_m
        The edge index of each traversal, in the order ridden, and its start and end along that edge. `to_m`
        is less than `from_m` against the order of the way's nodes. A U-turn gives two traversals of one edge.
    certainty
        For each traversal, the posterior probability that its edge was ridden rather than a parallel one.
    segment
        The zero-based segment index of each traversal.
    fix_traversal
        The traversal index of each fix of the ride's track, or -1 if the fix is unmatched.
    fix_along_m
        The distance of each fix along the concatenated traversals, or NaN if the fix is unmatched. It is
        non-decreasing.
    """

    ride: Ride
    network: Network
    edge: IntArray
    from_m: FloatArray
    to_m: FloatArray
    certainty: FloatArray
    segment: IntArray
    fix_traversal: IntArray
    fix_along_m: FloatArray

    @staticmethod
    def empty(ride: Ride, network: Network) -> Route:
        """Create a route in which no fix of `ride` is matched to `network`."""
        integers, floats = np.empty(0, np.int64), np.empty(0)
        return Route(
            ride=ride,
            network=network,
            edge=integers,
            from_m=floats,
            to_m=floats,
            certainty=floats,
            segment=integers,
            fix_traversal=np.full(len(ride.track), -1),
            fix_along_m=np.full(len(ride.track), np.nan),
        )

    @property
    def length_m(self) -> float:
        """The total length of the traversals."""
        return float(np.abs(self.to_m - self.from_m).sum())

    def __repr__(self) -> str:
        return (
            f"<Route of {self.ride.file}: {self.length_m:.0f} m in {len(self.edge)} traversals, "
            f"{(self.fix_traversal >= 0).sum()} of {len(self.fix_traversal)} fixes matched>"
        )

    def stretches(self) -> pa.Table:
        """Return a table of the traversals, in the order ridden.

        Returns
        -------
        pyarrow.Table
            The columns are ``osm_way_id``, ``edge_id``, ``name``, ``highway``, ``piece`` (the segment index),
            ``forward`` (true in the order of the way's nodes), ``from_m``, ``to_m``, ``length_m``,
            ``certainty`` and ``geometry`` (a WKB line string in the direction of travel).
        """
        network, edge = self.network, self.edge
        lines = shapely.to_wkb(network.get_linestrings(edge, self.from_m, self.to_m)) if len(edge) else []
        return pa.table(
            {
                "osm_way_id": network.get_way_column("osm_way_id", edge),
                "edge_id": network.get_edge_ids(edge),
                "name": network.get_way_column("name", edge),
                "highway": network.get_way_column("highway", edge),
                "piece": self.segment,
                "forward": self.to_m > self.from_m,
                "from_m": self.from_m,
                "to_m": self.to_m,
                "length_m": np.abs(self.to_m - self.from_m),
                "certainty": self.certainty,
                "geometry": pa.array(lines, pa.binary()),
            }
        )

    def fixes(self) -> pa.Table:
        """Return a table with one row for each fix in the ride's file, in file order.

        Returns
        -------
        pyarrow.Table
            The columns ``time_s``, ``lon`` and ``lat`` are null for a fix that preprocessing dropped. The
            columns ``osm_way_id``, ``edge_id``, ``stretch`` (a row index of `stretches`), ``certainty``,
            ``along_m``, ``matched_lon`` and ``matched_lat`` are also null for an unmatched fix.
        """
        track, network = self.ride.track, self.network
        is_matched = self.fix_traversal >= 0
        traversal, along_m = self.fix_traversal[is_matched], self.fix_along_m[is_matched]
        offset_m = along_m - np.append(0, np.cumsum(np.abs(self.to_m - self.from_m)))[traversal]
        direction = np.sign(self.to_m - self.from_m)[traversal]
        positions = network.interpolate_positions(
            self.edge[traversal], self.from_m[traversal] + direction * offset_m
        )
        matches = pa.table(
            {
                "osm_way_id": network.get_way_column("osm_way_id", self.edge).take(traversal),
                "edge_id": network.get_edge_ids(self.edge).take(traversal),
                "stretch": traversal,
                "certainty": self.certainty[traversal],
                "along_m": along_m,
                "matched_lon": positions[:, 0],
                "matched_lat": positions[:, 1],
            }
        ).take(pa.array(np.cumsum(is_matched) - 1, mask=~is_matched))
        time_s = pa.array(track.time_s, mask=np.isnan(track.time_s))
        columns = dict(zip(matches.column_names, matches.columns, strict=True))
        table = pa.table({"time_s": time_s, "lon": track.lon, "lat": track.lat, **columns})
        if track.input_fix is None:
            return table
        return table.take(pa.array(track.input_fix, mask=track.input_fix < 0))
