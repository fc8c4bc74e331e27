"""The subprocess of `matching_peers.FastmmMatcher`: ``python matching_fastmm.py DIRECTORY``.

Read ``request.json`` in the directory and write ``response.json``. Coordinates are in metres. fastmm has no
build for Python 3.15, so this script must not import geoannot or use the syntax of that version.
"""

import json
import sys
import time
from pathlib import Path

import fastmm

RUN_COUNT = 4  # the first is a warm-up


def build_graph(junctions, lines):
    graph = fastmm.Network()
    for edge, ((start, end), line) in enumerate(zip(junctions, lines, strict=True)):
        points = list(map(tuple, line))
        graph.add_edge(2 * edge, source=start, target=end, geom=points)
        graph.add_edge(2 * edge + 1, source=end, target=start, geom=points[::-1])
    graph.finalize()
    return graph


def get_route_points(result):
    return [
        [(point.x, point.y) for segment in part.segments for edge in segment.edges for point in edge.points]
        for part in result.subtrajectories
    ]


def main():
    directory = Path(sys.argv[1])
    request = json.loads((directory / "request.json").read_text())
    graph = build_graph(request["junctions"], request["lines"])
    matcher = fastmm.FastMapMatch(
        graph, fastmm.TransitionMode.SHORTEST, max_distance_between_candidates=300.0, cache_dir=directory
    )
    trajectories = [fastmm.Trajectory.from_xy_tuples(list(map(tuple, track))) for track in request["tracks"]]
    times_s = []
    for _ in range(RUN_COUNT):
        start_s = time.process_time()
        results = [matcher.match(trajectory, **request["options"]) for trajectory in trajectories]
        times_s.append(time.process_time() - start_s)
    response = {"routes": [get_route_points(result) for result in results], "cpu_s": min(times_s[1:])}
    (directory / "response.json").write_text(json.dumps(response))


if __name__ == "__main__":
    main()
