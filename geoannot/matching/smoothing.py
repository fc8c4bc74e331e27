"""Locate every fix along a matched path, with a Kalman smoother over distance, speed and GPS drift.

The lateral component of the drift is observed directly. After a corner that component is longitudinal, so
corners determine the distance. The constant-velocity model and the receiver's speed propagate it between
corners.
"""

import math
from typing import Any

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray, RecordArray
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.jit import njit_cached
from geoannot.core.network import Network
from geoannot.matching.backtracking import BestPath
from geoannot.matching.fixes import compute_fix_distance_m, wrap_longitude
from geoannot.matching.noise import DEFAULT_DRIFT_S, GpsNoise

# Process noise: the variance that the speed gains per second. Generated timestamps barely constrain it.
_SPEED_DIFFUSION_M2_S3 = 0.3
_UNTIMED_SPEED_DIFFUSION_M2_S3 = 100.0
# The standard deviation of the receiver's speed has a constant and a proportional part.
_SPEED_ERROR_M_S = 0.3
_RELATIVE_SPEED_ERROR = 0.08
_MAX_INNOVATION_SIGMAS = 3.0  # a measurement with a larger innovation is down-weighted

_LONGITUDINAL, _LATERAL, _SPEED = range(3)  # the scalar measurements of each fix

type _NoiseModel = tuple[float, float, float]  # drift (m), white noise (m²), speed diffusion (m²/s³)

_VERTEX_DTYPE = np.dtype([("route_m", float), ("lon", float), ("lat", float)])
_UPDATE_DTYPE = np.dtype(  # the results of the forward pass for one fix, as inputs of the backward pass
    [
        *((name, float) for name in ("step_s", "decay_factor", "ux", "uy", "suffix_min_m")),
        ("covariance", float, 4),  # the predicted covariance of the distance with the state vector
        ("gain", float, (3, 4)),  # the Kalman gain of each measurement
        ("scaled_innovation", float, 3),  # each innovation divided by its variance; NaN if not measured
    ]
)


def locate_fixes(
    fixes: RecordArray, path: BestPath, network: Network, noise: GpsNoise, *, has_times: bool
) -> FloatArray:
    """Return the distance of `fixes` along `path`: non-decreasing within a segment, NaN off the network."""
    arcs = network.index.arcs
    route_m = np.full(len(fixes), np.nan)
    vertices = np.empty(_count_vertices(path.traversals, arcs), _VERTEX_DTYPE)
    updates = np.empty(len(fixes), _UPDATE_DTYPE)
    speed_diffusion = _SPEED_DIFFUSION_M2_S3 if has_times else _UNTIMED_SPEED_DIFFUSION_M2_S3
    model = noise.drift_m, noise.white_noise_m2, speed_diffusion
    _smooth_segments(
        fixes, *path, arcs, network.lon, network.lat, network.along_m, vertices, updates, model, route_m
    )
    return route_m


@njit_cached
def _count_vertices(traversals: Any, arcs: Any) -> int:
    count = 0
    for traversal in traversals:
        count += abs(arcs[traversal.arc].last_point - arcs[traversal.arc].first_point) + 1
    return count


@njit_cached
def _smooth_segments(
    fixes: Any, traversals: Any, anchors: Any, segment_anchors: IntArray, arcs: Any, lon: FloatArray,
    lat: FloatArray, along_m: FloatArray, vertices: Any, updates: Any, model: _NoiseModel,
    route_m: FloatArray,
) -> None:  # fmt: skip
    """Fill `route_m` for the fixes of each segment, with `vertices` and `updates` as buffers."""
    for index in range(len(segment_anchors)):
        first, last = segment_anchors[index, 0], segment_anchors[index, 1]
        segment_traversals = traversals[anchors[first].traversal : anchors[last].traversal + 1]
        polyline = vertices[: _build_polyline(segment_traversals, arcs, lon, lat, along_m, vertices)]
        start, end = anchors[first].fix, anchors[last].fix + 1
        if last > first and len(polyline) > 1:
            for k in range(first, last):
                _interpolate_distances(fixes, anchors[k], anchors[k + 1], route_m)
            _run_forward_pass(fixes[start:end], polyline, model, updates, route_m[start:end])
            _run_backward_pass(updates, polyline[0].route_m, polyline[-1].route_m, route_m[start:end])


@njit_cached
def _build_polyline(
    traversals: Any, arcs: Any, lon: FloatArray, lat: FloatArray, along_m: FloatArray, vertices: Any
) -> int:
    """Write the geometry of the connected `traversals` to `vertices`, and return the vertex count."""
    count = 0
    for traversal in traversals:
        arc, direction = arcs[traversal.arc], 1 - 2 * (traversal.arc & 1)
        for point in range(arc.first_point, arc.last_point, direction):
            next_point = point + direction
            low_m, high_m = direction * along_m[point], direction * along_m[next_point]
            from_m, to_m = max(low_m, direction * traversal.from_m), min(high_m, direction * traversal.to_m)
            if to_m > from_m + 1e-6:
                for vertex_m in (from_m, to_m):
                    if count == 0 or vertex_m == to_m:
                        fraction, vertex = (vertex_m - low_m) / (high_m - low_m), vertices[count]
                        vertex.route_m = traversal.start_m + vertex_m - direction * traversal.from_m
                        vertex.lon = lon[point] + fraction * wrap_longitude(lon[next_point] - lon[point])
                        vertex.lat = lat[point] + fraction * (lat[next_point] - lat[point])
                        count += 1
    return count


@njit_cached
def _interpolate_distances(fixes: Any, anchor: Any, next_anchor: Any, route_m: FloatArray) -> None:
    """Initialise `route_m` from `anchor` to `next_anchor`, by each fix's distances to their two fixes."""
    start, end, fraction = fixes[anchor.fix], fixes[next_anchor.fix], 0.0
    for i in range(anchor.fix, next_anchor.fix):
        if not math.isinf(fixes[i].error_scale):
            from_start_m = compute_fix_distance_m(start, fixes[i])
            fraction = from_start_m / (from_start_m + compute_fix_distance_m(fixes[i], end) + 1e-9)
        route_m[i] = anchor.route_m + fraction * (next_anchor.route_m - anchor.route_m)
    route_m[next_anchor.fix] = next_anchor.route_m


@njit_cached
def _run_forward_pass(
    fixes: Any, polyline: Any, model: _NoiseModel, updates: Any, route_m: FloatArray
) -> None:
    """Run a Kalman filter with `polyline` linearised at `route_m`, and replace `route_m` by the predictions.

    The state vector is the distance ``s``, the speed ``v`` and the drift ``(bx, by)``. The prefixes are ``p``
    for its covariance P, ``h`` for the measurement row H, ``c`` for P Hᵀ and ``k`` for the gain. The matrices
    are unrolled into scalars, which is several times faster than small arrays.
    """
    drift_m, jitter_m2, speed_diffusion = model
    s, v, bx, by = route_m[0], 5.0, 0.0, 0.0
    pss, psv, psx, psy, pvv, pvx, pvy = 1e4, 0.0, 0.0, 0.0, 100.0, 0.0, 0.0
    pxx, pxy, pyy = drift_m**2, 0.0, drift_m**2
    vertex = 0
    for i in range(len(fixes)):
        fix, update = fixes[i], updates[i]
        dt = fix.time_s - fixes[max(i - 1, 0)].time_s
        decay = 1 / (1 + dt / DEFAULT_DRIFT_S * (1 + dt / (2 * DEFAULT_DRIFT_S)))  # approximates exp(-dt / τ)
        is_valid = not math.isinf(fix.error_scale)
        drift_m2 = (drift_m * (fix.error_scale if is_valid else 1.0)) ** 2
        process_noise_m2 = drift_m2 * (1 - decay**2)
        s, bx, by = s + v * dt, decay * bx, decay * by
        pss += dt * (2 * psv + dt * (pvv + speed_diffusion * dt / 3))
        psv += dt * (pvv + speed_diffusion * dt / 2)
        psx, psy = decay * (psx + dt * pvx), decay * (psy + dt * pvy)
        pvv, pvx, pvy = pvv + speed_diffusion * dt, decay * pvx, decay * pvy
        pxx, pxy, pyy = decay**2 * pxx + process_noise_m2, decay**2 * pxy, decay**2 * pyy + process_noise_m2

        initial_m = route_m[i]
        while vertex + 2 < len(polyline) and polyline[vertex + 1].route_m < initial_m:
            vertex += 1
        while vertex > 0 and polyline[vertex].route_m > initial_m:
            vertex -= 1
        start, end = polyline[vertex], polyline[vertex + 1]
        inverse_length = 1 / (end.route_m - start.route_m)
        ux = wrap_longitude(end.lon - start.lon) * fix.m_per_lon * inverse_length
        uy = (end.lat - start.lat) * METRES_PER_DEGREE * inverse_length
        x, y = wrap_longitude(fix.lon - start.lon) * fix.m_per_lon, (fix.lat - start.lat) * METRES_PER_DEGREE
        route_m[i], update.step_s, update.decay_factor, update.ux, update.uy = s, dt, decay, ux, uy
        update.covariance[0], update.covariance[1] = pss, psv
        update.covariance[2], update.covariance[3] = psx, psy

        # Fixes at more than 1 Hz have correlated errors, so their variance is inflated.
        inflation = 1 / min(max(dt, 0.01), 1.0) if i else 1.0
        variance = (jitter_m2 + max(0.0, drift_m2 - drift_m**2) / 2) * inflation
        for row in range(3):
            if row == _LONGITUDINAL:
                hs, hv, hx, hy, measurement = 1.0, 0.0, ux, uy, start.route_m + x * ux + y * uy
            elif row == _LATERAL:
                hs, hv, hx, hy, measurement = 0.0, 0.0, -uy, ux, y * ux - x * uy
            else:
                hs, hv, hx, hy, measurement = 0.0, 1.0, 0.0, 0.0, fix.speed_m_s
                variance = (_SPEED_ERROR_M_S + _RELATIVE_SPEED_ERROR * fix.speed_m_s) ** 2 * inflation
            if not is_valid or math.isnan(measurement):
                update.scaled_innovation[row] = math.nan
                continue
            cs, cv = pss * hs + psv * hv + psx * hx + psy * hy, psv * hs + pvv * hv + pvx * hx + pvy * hy
            cx, cy = psx * hs + pvx * hv + pxx * hx + pxy * hy, psy * hs + pvy * hv + pxy * hx + pyy * hy
            innovation = measurement - (s * hs + v * hv + bx * hx + by * hy)
            innovation_variance = cs * hs + cv * hv + cx * hx + cy * hy + variance
            weight = 1 / max(innovation_variance, innovation**2 / _MAX_INNOVATION_SIGMAS**2)
            ks, kv, kx, ky = cs * weight, cv * weight, cx * weight, cy * weight
            s, v = s + ks * innovation, v + kv * innovation
            bx, by = bx + kx * innovation, by + ky * innovation
            pss, psv, psx, psy = pss - ks * cs, psv - ks * cv, psx - ks * cx, psy - ks * cy
            pvv, pvx, pvy = pvv - kv * cv, pvx - kv * cx, pvy - kv * cy
            pxx, pxy, pyy = pxx - kx * cx, pxy - kx * cy, pyy - ky * cy
            update.gain[row, 0], update.gain[row, 1] = ks, kv
            update.gain[row, 2], update.gain[row, 3] = kx, ky
            update.scaled_innovation[row] = innovation * weight


@njit_cached
def _run_backward_pass(updates: Any, min_m: float, max_m: float, route_m: FloatArray) -> None:
    """Smooth `route_m`, then make it non-decreasing between `min_m` and `max_m`.

    This is the modified Bryson-Frazier smoother, which inverts no matrix. ``(rs, rv, rx, ry)`` is the adjoint
    vector.
    """
    rs = rv = rx = ry = 0.0
    suffix_min_m = max_m
    for i in range(len(route_m) - 1, -1, -1):
        update = updates[i]
        for row in range(2, -1, -1):
            if math.isnan(update.scaled_innovation[row]):
                continue
            gain = update.gain
            residual = update.scaled_innovation[row] - (
                gain[row, 0] * rs + gain[row, 1] * rv + gain[row, 2] * rx + gain[row, 3] * ry
            )
            if row == _LONGITUDINAL:
                rs, rx, ry = rs + residual, rx + residual * update.ux, ry + residual * update.uy
            elif row == _LATERAL:
                rx, ry = rx - residual * update.uy, ry + residual * update.ux
            else:
                rv += residual
        covariance = update.covariance
        route_m[i] += covariance[0] * rs + covariance[1] * rv + covariance[2] * rx + covariance[3] * ry
        suffix_min_m = update.suffix_min_m = max(min(suffix_min_m, route_m[i]), min_m)
        rv, rx, ry = rv + update.step_s * rs, update.decay_factor * rx, update.decay_factor * ry
    # The mean of the prefix maximum and the suffix minimum is an isotonic regression in the maximum norm.
    prefix_max_m = min_m
    for i in range(len(route_m)):
        prefix_max_m = min(max(prefix_max_m, route_m[i]), max_m)
        route_m[i] = (prefix_max_m + updates[i].suffix_min_m) / 2
