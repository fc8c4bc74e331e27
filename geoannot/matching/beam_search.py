"""Search for the likeliest route: a hidden Markov model, decoded by a beam that walks the streets.

A state is a place on an arc at one sample, or "off the map". Each state carries a Kalman filter of the GPS
drift along the best path into it, so a steady offset from a street costs little and a sudden one a lot. The
grid is asked only where a route may start or resume, and no table of distances is needed, so the work goes
with the ride and not with the map.

Places are in metres east and north of the sample being worked on. A rider whose fixes have the drift b is
therefore at -b.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.jit import njit_without_refcounts
from geoannot.core.network import CELL_DEGREES, CELLS_PER_ROW, Network
from geoannot.matching.fixes import wrapped
from geoannot.matching.lattice import LEG, OFF_MAP, STATE, Lattice

# Costs are negative log-likelihoods.
_LEAVE_MAP, _JOIN_MAP = 8.0, 6.0
_OFF_MAP_SAMPLE, _OFF_MAP_PER_M = 1.8, 0.06
_ENTER_WAY, _WAY_PER_M = 1.5, 0.013  # for each unit of reluctance that is taken on, and that is borne
_TURN, _CHANGE_WAY = 0.6, 0.1
_U_TURN = 5.0
_U_TURN_ONTO_OTHER_WAY = 7.5  # more, so that out and back stays on one of two close ways
_FARTHEST_DRIFT_M = 18.0  # unless the ride's drift is under a quarter of this, or over two fifths

_BEAM = 9.0  # a state that costs this much more than the best is dropped
_MOST_STATES = 16
_MOST_LEGS = 2048  # for the paths from one state
_SEEN_SLOTS = 1024

_Place = tuple[float, float, float, float]  # x, y, and the straight piece of street there as a vector

_STEP = np.dtype(  # the work on one sample
    [
        *((name, np.int64) for name in ("first_state", "states", "legs", "mode")),
        ("best", float),
        # What the state whose paths are being followed predicts.
        ("seeded", np.int64),  # 1 if it is off the map, so that its paths start anywhere
        *((name, float) for name in ("x", "y", "bx", "by", "pxx", "pxy", "pyy")),
        *((name, float) for name in ("wxx", "wxy", "wyy")),  # the inverse covariance of the rider's place
        ("reach_m", float),  # the longest path worth following
        ("per_detour_m", float),  # the cost of a metre that brings the rider no farther
    ]
)


def search(samples: NDArray[Any], network: Network, mode: int) -> Lattice:
    """The lattice of a ride's samples. `mode` is an index into `MODES`."""
    room = 64 * len(samples) + 4 * _MOST_LEGS
    while True:
        first_state, first_leg = np.empty((2, len(samples) + 1), np.int64)
        lattice = Lattice(np.empty(room // 2, STATE), np.empty(room, LEG), first_state, first_leg)
        scratch = np.zeros(1, _STEP), np.zeros(_SEEN_SLOTS, np.int32)
        if _search(
            samples, mode, *network.index, network.lon, network.lat, network.along_m, *lattice, *scratch
        ):
            return lattice
        room *= 4


@njit_without_refcounts
def _search(
    samples: Any, mode: int, arcs: Any, exits: IntArray, cell: IntArray, cell_edge: IntArray, lon: FloatArray, lat: FloatArray,
    along_m: FloatArray, states: Any, legs: Any, first_state: IntArray, first_leg: IntArray, steps: Any, seen: IntArray,
) -> bool:  # fmt: skip
    """Fill the lattice; False if it has too little room."""
    step = steps[0]
    states[0].arc, states[0].cost = OFF_MAP, 0.0  # before the ride
    step.mode, step.states = mode, 1
    # Of the sample before: its first state, its best, and the cost up to which its states go on.
    earlier, leader, limit = step.first_state, step.first_state, 0.0
    for k in range(len(samples)):
        sample, later = samples[k], step.states
        first_state[k], first_leg[k], step.first_state = later, step.legs, later
        _stay_off_map(sample, earlier, leader, states, legs, step)
        # The leader goes first and the state off the map last, as the best cost so far prunes the rest.
        for turn in range(earlier, later + 1):
            if step.legs + _MOST_LEGS + 4 > len(legs) or step.states + _MOST_LEGS + 4 > len(states):
                return False
            first, step.seeded = step.legs, turn == later
            if step.seeded:
                source = leader if sample.after_gap else earlier
                cost = states[source].cost + (0.0 if sample.after_gap else _JOIN_MAP)
                if cost < step.best + _BEAM - 1:
                    _seed(sample, source, cost, arcs, cell, cell_edge, legs, step)
            elif not sample.after_gap and turn != leader:
                source = leader if turn == earlier else turn
                if states[source].cost <= limit:
                    _set_out(sample, source, states[source], legs, step)
            if step.legs > first:
                _predict(sample, samples[max(k - 1, 0)], states[legs[first].source], step)
                _follow(sample, first, arcs, exits, lon, lat, along_m, states, legs, step, seen)
        earlier = later
        leader, limit = _prune(states, step)
    first_state[len(samples)], first_leg[len(samples)] = step.states, step.legs
    return True


@njit_without_refcounts
def _add_leg(legs: Any, step: Any, arc: int, source: int, cost: float) -> Any:
    leg = legs[step.legs]
    leg.arc, leg.parent, leg.source, leg.target = arc, -1, source, -1
    leg.turned, leg.start_m, leg.start_cost = 0, 0.0, cost
    step.legs += 1
    return leg


@njit_without_refcounts
def _stay_off_map(sample: Any, off_map: int, leader: int, states: Any, legs: Any, step: Any) -> None:
    """Open a sample with its state off the map, reached by staying off it or by leaving from the leader."""
    leaving = states[leader].cost + (0.0 if sample.after_gap else _LEAVE_MAP)
    step.best = min(leaving, states[off_map].cost) + _OFF_MAP_SAMPLE + _OFF_MAP_PER_M * sample.step_m
    state = states[step.states]
    state.arc, state.leg, state.cost = OFF_MAP, step.legs, step.best
    leg = _add_leg(legs, step, state.arc, leader if leaving < states[off_map].cost else off_map, 0.0)
    leg.target, leg.end_cost = step.states, step.best
    step.states += 1


@njit_without_refcounts
def _set_out(sample: Any, source: int, state: Any, legs: Any, step: Any) -> None:
    """Start a path along a state's arc, and one back along it unless the track clearly goes on."""
    _add_leg(legs, step, state.arc, source, state.cost)
    if state.ux * sample.east + state.uy * sample.north < 0.3:
        _add_leg(legs, step, state.arc ^ 1, source, state.cost + _U_TURN).turned = 1


@njit_without_refcounts
def _seed(
    sample: Any,
    source: int,
    cost: float,
    arcs: Any,
    cell: IntArray,
    cell_edge: IntArray,
    legs: Any,
    step: Any,
) -> None:
    """Start a path on both arcs of every edge in the cells around a sample."""
    radius_m = min(8 + 3.5 * math.sqrt(sample.drift_m2 + sample.jitter_m2), 100.0)
    north = radius_m / METRES_PER_DEGREE / CELL_DEGREES + 0.25
    east = min(radius_m / sample.m_per_lon / CELL_DEGREES + 0.25, 200.0)
    x, y, first = sample.lon / CELL_DEGREES, sample.lat / CELL_DEGREES, step.legs
    for row in range(math.floor(y - north), math.floor(y + north) + 1):
        for column in range(math.floor(x - east), math.floor(x + east) + 1):
            key = row * CELLS_PER_ROW + column % CELLS_PER_ROW
            low, high = 0, len(cell)
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if cell[middle] < key else (low, middle)
            while low < len(cell) and cell[low] == key and step.legs < first + _MOST_LEGS:
                forward, new = 2 * cell_edge[low], True
                for leg in range(first, step.legs, 2):
                    new &= legs[leg].arc != forward
                for arc in range(forward, forward + 2 * new):
                    _add_leg(legs, step, arc, source, cost + _ENTER_WAY * arcs[arc].cost_factor[step.mode])
                low += 1


@njit_without_refcounts
def _predict(sample: Any, before: Any, source: Any, step: Any) -> None:
    """Carry a state's place and drift on to the next sample."""
    if step.seeded:
        step.x = step.y = step.bx = step.by = step.pxy = step.per_detour_m = 0.0
        step.pxx = step.pyy = sample.drift_m2
    else:
        step.x = source.x + wrapped(before.lon - sample.lon) * sample.m_per_lon
        step.y = source.y + (before.lat - sample.lat) * METRES_PER_DEGREE
        # A drift that has grown large lasts longer and changes faster: real errors have heavy tails.
        size = max(1.0, (source.bx**2 + source.by**2) / (4 * sample.drift_m2))
        kept = 1 - (1 - sample.kept) / size
        gained = sample.drift_m2 * (1 - sample.kept**2) * (0.9 + 0.1 * min(size, 4.0))
        step.bx, step.by, step.pxy = kept * source.bx, kept * source.by, kept**2 * source.pxy
        step.pxx, step.pyy = kept**2 * source.pxx + gained, kept**2 * source.pyy + gained
        step.per_detour_m = 1 / (10 + 0.1 * sample.step_m + 0.45 * math.sqrt(sample.drift_m2))
    cxx, cyy = step.pxx + sample.jitter_m2, step.pyy + sample.jitter_m2
    inverse = 1 / (cxx * cyy - step.pxy**2)
    step.wxx, step.wxy, step.wyy = cyy * inverse, -step.pxy * inverse, cxx * inverse
    direct_m = math.sqrt((step.x + step.bx) ** 2 + (step.y + step.by) ** 2)
    winding = 1.3 + min(direct_m, 100.0) / 200
    step.reach_m = math.inf if step.seeded else winding * direct_m + 2.8 * math.sqrt(cxx + cyy)


@njit_without_refcounts
def _follow(
    sample: Any, first: int, arcs: Any, exits: IntArray, lon: FloatArray, lat: FloatArray, along_m: FloatArray,
    states: Any, legs: Any, step: Any, seen: IntArray,
) -> None:  # fmt: skip
    """Walk outward from one state, by its legs from `first` on, and offer a state on each arc reached."""
    source, index = states[legs[first].source], first - 1
    while index + 1 < step.legs:
        index += 1
        leg = legs[index]
        if leg.start_cost > step.best + _BEAM:
            continue
        arc, ahead = arcs[leg.arc], 1 - 2 * (leg.arc & 1)
        if leg.parent < 0 and not step.seeded:
            point, x, y, start_m = source.point - ahead * leg.turned, step.x, step.y, source.along_m
        else:
            point = arc.first_point
            x = wrapped(lon[point] - sample.lon) * sample.m_per_lon
            y, start_m = (lat[point] - sample.lat) * METRES_PER_DEGREE, along_m[point]

        # Find the place on the arc that fits the prediction best.
        misfit, at_m, at_point, place, walked_m = math.inf, 0.0, point, (x, y, 0.0, 0.0), 0.0
        while point != arc.last_point and leg.start_m + walked_m < step.reach_m:
            dx = wrapped(lon[point + ahead] - sample.lon) * sample.m_per_lon - x
            dy = (lat[point + ahead] - sample.lat) * METRES_PER_DEGREE - y
            length_m = abs(along_m[point + ahead] - start_m) - walked_m
            ex, ey = x + step.bx, y + step.by
            gx, gy = step.wxx * dx + step.wxy * dy, step.wxy * dx + step.wyy * dy
            share = min(max(-(gx * ex + gy * ey) / (gx * dx + gy * dy + 1e-12), 0.0), 1.0)
            ex, ey = ex + share * dx, ey + share * dy
            here = step.wxx * ex * ex + 2 * step.wxy * ex * ey + step.wyy * ey * ey
            if here < misfit or walked_m < 1e-6:  # a piece without length has no direction
                misfit, at_m, at_point = here, walked_m + share * length_m, point
                place = (x + share * dx, y + share * dy, dx, dy)
            x, y, walked_m, point = x + dx, y + dy, walked_m + length_m, point + ahead

        per_m = 0.0 if step.seeded else _WAY_PER_M * arc.cost_factor[step.mode]
        if at_m > 0 or leg.parent < 0:  # the very start of an arc is the end of the one before
            length_m = leg.start_m + at_m
            cost = leg.start_cost + per_m * at_m + _detour_cost(sample, step, length_m, place[0], place[1])
            cost += _offset_cost(sample, misfit, place[0], place[1])
            state = _offer(cost, _reverses(source, step, place), leg, states, step)
            if state >= 0:
                states[state].leg, states[state].point = index, at_point
                states[state].along_m = start_m + ahead * at_m
                _settle(states[state], source, sample, step, place, length_m, leg.turned)

        length_m = leg.start_m + walked_m
        rest_m = math.sqrt((x + step.bx) ** 2 + (y + step.by) ** 2)
        if not step.seeded and point == arc.last_point and length_m + rest_m <= step.reach_m:
            allowed = step.best + _BEAM - _detour_cost(sample, step, length_m, x, y)
            cost = leg.start_cost + per_m * walked_m
            _branch(index, first, length_m, cost, allowed, arcs, exits, legs, step, seen)


@njit_without_refcounts
def _detour_cost(sample: Any, step: Any, length_m: float, x: float, y: float) -> float:
    """The cost of the metres of a path to (x, y) that are no progress in the direction of the track."""
    return step.per_detour_m * (length_m - (x - step.x) * sample.east - (y - step.y) * sample.north)


@njit_without_refcounts
def _offset_cost(sample: Any, misfit: float, x: float, y: float) -> float:
    """The cost of a place: its squared misfit with heavy tails, and a wall where no drift could be."""
    sigma_m = math.sqrt(sample.drift_m2 + sample.jitter_m2)
    sigmas = math.sqrt(x * x + y * y) / sigma_m
    beyond = max(0.0, sigmas - min(max(_FARTHEST_DRIFT_M / sigma_m, 2.5), 4.5))
    return (
        misfit / (1 + math.sqrt(1 + misfit / 6)) + 0.013 * min(sigmas, 3.0) ** 2 + min(beyond**2, 3 * beyond)
    )


@njit_without_refcounts
def _reverses(source: Any, step: Any, place: _Place) -> bool:
    _, _, dx, dy = place
    return not step.seeded and dx * source.hx + dy * source.hy < -0.6 * math.sqrt(dx * dx + dy * dy)


@njit_without_refcounts
def _offer(cost: float, reverses: bool, leg: Any, states: Any, step: Any) -> int:
    """End a path on its leg's arc. Returns that arc's state if this is the best path to it, else -1."""
    if reverses and not leg.turned:
        cost += _U_TURN_ONTO_OTHER_WAY
    if not cost < step.best + _BEAM:
        return -1
    target = step.first_state + 1
    while target < step.states and states[target].arc != leg.arc:
        target += 1
    leg.target, leg.end_cost = target, cost
    if target < step.states and states[target].cost <= cost:
        return -1
    states[target].arc, states[target].cost = leg.arc, cost
    step.states, step.best = max(step.states, target + 1), min(step.best, cost)
    return target


@njit_without_refcounts
def _settle(
    state: Any, source: Any, sample: Any, step: Any, place: _Place, length_m: float, turned: int
) -> None:
    """Give a state its place and heading, and update the drift by the offset across the street."""
    x, y, dx, dy = place
    scale = 1 / (math.sqrt(dx * dx + dy * dy) + 1e-9)
    ux, uy = dx * scale, dy * scale
    state.x, state.y, state.ux, state.uy, state.hx, state.hy = x, y, ux, uy, ux, uy
    if not (step.seeded or turned or _reverses(source, step, place)):
        scale = 1 / (10 + length_m)
        state.hx, state.hy = (10 * source.hx + x - step.x) * scale, (10 * source.hy + y - step.y) * scale
    ex, ey = -(x + step.bx), -(y + step.by)
    gx, gy = step.wxx * ex + step.wxy * ey, step.wxy * ex + step.wyy * ey
    state.bx, state.by = step.bx + step.pxx * gx + step.pxy * gy, step.by + step.pxy * gx + step.pyy * gy
    gx, gy = step.pxy * ux - step.pxx * uy, step.pyy * ux - step.pxy * uy
    scale = 1 / (gy * ux - gx * uy + sample.jitter_m2)
    state.pxx, state.pyy = step.pxx - gx * gx * scale, step.pyy - gy * gy * scale
    state.pxy = step.pxy - gx * gy * scale


@njit_without_refcounts
def _branch(
    parent: int, first: int, length_m: float, cost: float, allowed: float, arcs: Any, exits: IntArray,
    legs: Any, step: Any, seen: IntArray,
) -> None:  # fmt: skip
    """Go on from the end of a leg into each arc that no cheaper path from the same state has entered."""
    leg = legs[parent]
    arc, back = arcs[leg.arc], arcs[leg.arc ^ 1]
    turn = _TURN if arc.end_exit - arc.first_exit > 2 else 0.0  # a mere bend is no choice
    for slot in range(arc.first_exit, arc.end_exit):
        entered = exits[slot]
        onward = arcs[entered]
        bend = (1 + back.east * onward.east + back.north * onward.north) / 2  # 0 straight on, 1 right back
        next_cost = cost + turn * min(bend, 0.6) + _CHANGE_WAY * (onward.way != arc.way)
        next_cost += _ENTER_WAY * max(0.0, onward.cost_factor[step.mode] - arc.cost_factor[step.mode])
        if entered == leg.arc ^ 1 or next_cost > allowed or step.legs >= first + _MOST_LEGS:
            continue
        # Arcs may share a slot, by their rows in this map. The result must not depend on that.
        latest = seen[entered % _SEEN_SLOTS]
        while first < latest < step.legs and legs[latest].arc != entered:
            latest -= 1
        rival = legs[latest]
        known = first <= latest < step.legs and rival.arc == entered and rival.parent >= 0
        if known and rival.start_cost + step.per_detour_m * (rival.start_m - length_m) <= next_cost:
            continue
        seen[entered % _SEEN_SLOTS] = step.legs
        added = _add_leg(legs, step, entered, leg.source, next_cost)
        added.parent, added.turned, added.start_m = parent, leg.turned, length_m


@njit_without_refcounts
def _prune(states: Any, step: Any) -> tuple[int, float]:
    """The best of a sample's states, and the cost up to which the others go on."""
    leader, beam = step.first_state, _BEAM
    for state in range(step.first_state, step.states):
        if states[state].cost < states[leader].cost:
            leader = state
    alive = step.states - step.first_state
    while alive > _MOST_STATES and beam > 1:
        alive = 0
        for state in range(step.first_state, step.states):
            alive += states[state].cost <= step.best + beam
        beam *= 0.85 if alive > _MOST_STATES else 1.0
    return leader, step.best + beam
