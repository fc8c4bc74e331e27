"""Sensor models: the phone's inertial measurement unit (IMU) and its GPS receiver."""

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.ride import GRAVITY_M_S2
from geoannot.settings import Mode
from geoannot.simulation.setups import Mount, Phone, Setup
from geoannot.simulation.speed_profile import TICK_S, SpeedProfile, generate_smooth_noise

_MEAN_MULTIPATH_INTERVAL_S = 400.0
_MOUNT_COMPLIANCE_RAD_PER_M_S2 = 5e-4
_HIP_TO_POCKET_M = 0.25


def simulate_imu(
    setup: Setup, speeds: SpeedProfile, vibration: FloatArray, time_s: FloatArray, rng: np.random.Generator
) -> Columns:
    """Return the accelerometer columns at `time_s`, and the gyroscope columns if the phone has one.

    The rider's motion is added to `vibration`, the result of `simulate_vibration`. The sum is rotated into
    the phone's axes, and the sensor's gain, noise, bias and clipping are applied.
    """
    vehicle, mount, phone = setup.vehicle, setup.mount, setup.phone
    tick_count = len(speeds.along_m)
    tick = np.minimum(time_s / TICK_S, tick_count - 1.001)
    tick_index = tick.astype(np.intp)
    tick_fraction = (tick - tick_index).astype(np.float32)

    def interpolate_ticks(values: FloatArray) -> FloatArray:
        values = values.astype(np.float32)
        return values.take(tick_index) + tick_fraction * np.diff(values).take(tick_index)

    def draw_noise(period_ticks: float) -> FloatArray:
        return generate_smooth_noise(tick_count, period_ticks, rng)

    # The amplitude of the rider's body motion varies slowly, and is lower at a standstill.
    body_m_s2 = np.exp(0.3 * draw_noise(80)) * (0.25 + 0.75 * (speeds.speed_m_s / 2).clip(0, 1))
    body_m_s2 *= vehicle.sway_m_s2 * mount.body_motion
    upward = vibration[0] + interpolate_ticks(body_m_s2 * draw_noise(2))
    longitudinal_m_s2 = np.gradient(speeds.speed_m_s, TICK_S)
    forward = vibration[1] + interpolate_ticks(longitudinal_m_s2 + body_m_s2 * draw_noise(4))
    centripetal_m_s2 = speeds.yaw_rad_s * speeds.speed_m_s
    sway_m_s2 = 2 * body_m_s2 * draw_noise(5)
    if setup.mode is Mode.CAR:
        sway_m_s2 += centripetal_m_s2
    else:
        # A two-wheeler leans into a turn, so the centripetal acceleration adds to its vertical axis.
        upward += interpolate_ticks(np.hypot(GRAVITY_M_S2, centripetal_m_s2) - GRAVITY_M_S2)
    leftward = vibration[2] + interpolate_ticks(sway_m_s2)
    roll_rad_s, pitch_rad_s = 0.1 * leftward, vibration[3]
    if phone.keeps_gravity:
        upward += GRAVITY_M_S2

    if vehicle.pedalling_m_s2:
        cadence_rad_s = 2 * np.pi * vehicle.cadence_hz * np.exp(0.09 * draw_noise(60))
        # Gear changes make the cadence sublinear in the speed.
        cadence_rad_s *= (speeds.speed_m_s / vehicle.cruise_m_s).clip(0.2, 1.3) ** 0.4
        crank_rad = interpolate_ticks(np.cumsum(cadence_rad_s) * TICK_S)
        effort = interpolate_ticks(speeds.effort)
        amplitude_m_s2 = effort * (vehicle.pedalling_m_s2 * mount.body_motion)
        # Each leg pushes once per revolution, so the second harmonic dominates the vertical axis.
        fundamental, second_harmonic = np.sin(crank_rad), np.sin(2 * crank_rad)
        upward += amplitude_m_s2 * (second_harmonic + 0.25 * fundamental + 0.25 * np.sin(4 * crank_rad + 1))
        forward += 0.7 * amplitude_m_s2 * np.cos(2 * crank_rad)
        leftward += 1.5 * amplitude_m_s2 * fundamental
        roll_rad_s += 0.3 * amplitude_m_s2 * np.cos(crank_rad)
        pitch_rad_s = pitch_rad_s + 0.03 * amplitude_m_s2 * second_harmonic
        if mount.swing_rad:
            swing_rad = mount.swing_rad * np.minimum(effort, 1)
            crank_rad_s = interpolate_ticks(cadence_rad_s)
            upward += _HIP_TO_POCKET_M * swing_rad * crank_rad_s**2 * fundamental
            cos, sin = np.cos(swing_rad * fundamental), np.sin(swing_rad * fundamental)
            forward, upward = cos * forward - sin * upward, sin * forward + cos * upward
            pitch_rad_s = pitch_rad_s + swing_rad * crank_rad_s * np.cos(crank_rad)

    rotation = _build_rotation_matrix(mount)
    accel_m_s2 = (phone.gain * rotation) @ np.stack([forward, leftward, upward])
    accel_m_s2 += phone.noise_m_s2 * rng.standard_normal(accel_m_s2.shape, np.float32)
    accel_m_s2 += rng.normal(0, 0.05, (3, 1)).astype(np.float32)
    # The sensor clips before the app subtracts gravity.
    subtracted_m_s2 = 0 if phone.keeps_gravity else GRAVITY_M_S2 * rotation[:, 2:]
    accel_m_s2 = accel_m_s2.clip(-phone.range_m_s2 - subtracted_m_s2, phone.range_m_s2 - subtracted_m_s2)
    columns: Columns = dict(zip(("ax", "ay", "az"), accel_m_s2, strict=True))
    if phone.has_gyroscope:
        # Add the rider's rocking and steering, and the mount's elastic rotation and backlash.
        pitch_rad_s = pitch_rad_s + interpolate_ticks(0.07 * body_m_s2 * draw_noise(2))
        pitch_rad_s += np.gradient(vibration[0]) * np.float32(_MOUNT_COMPLIANCE_RAD_PER_M_S2 * phone.rate_hz)
        yaw_rad_s = interpolate_ticks(speeds.yaw_rad_s + 0.7 * body_m_s2 * draw_noise(2))
        gyro_rad_s = rotation @ np.stack([roll_rad_s, pitch_rad_s, yaw_rad_s + 0.06 * vibration[2]])
        backlash_rad_s = np.abs(vibration[0]) * np.float32(0.012 * mount.rattle * np.sqrt(phone.rate_hz))
        gyro_rad_s += (backlash_rad_s + 0.002) * rng.standard_normal(gyro_rad_s.shape, np.float32)
        gyro_rad_s += rng.normal(0, 0.005, (3, 1)).astype(np.float32)
        columns |= dict(zip(("gx", "gy", "gz"), gyro_rad_s, strict=True))
    return columns


def simulate_gps(
    phone: Phone, lon_lat: FloatArray, speed_m_s: FloatArray, rng: np.random.Generator
) -> Columns:
    """Return the GPS columns for the true positions `lon_lat` and speeds `speed_m_s` at 1 Hz.

    The position error is a first-order Gauss-Markov process, plus white noise and multipath bursts.
    """
    fix_count = len(lon_lat)
    kernel = np.exp(-np.arange(int(4 * phone.gps_memory_s)) / phone.gps_memory_s)
    kernel /= np.linalg.norm(kernel)
    innovations = rng.standard_normal((2, fix_count + len(kernel) - 1))
    error_m = phone.gps_error_m * np.array([np.convolve(row, kernel, "valid") for row in innovations])
    error_m += rng.normal(0, 0.4, error_m.shape)
    accuracy_m = 1.5 * phone.gps_error_m * np.exp(0.2 * generate_smooth_noise(fix_count, 30, rng))
    for start in rng.integers(fix_count, size=rng.poisson(fix_count / _MEAN_MULTIPATH_INTERVAL_S)):
        burst = np.hanning(rng.integers(6, 25))[: fix_count - start]
        error_m[:, start : start + len(burst)] += rng.normal(0, 2.5 * phone.gps_error_m, (2, 1)) * burst
        accuracy_m[start : start + len(burst)] *= 1 + burst
    lon = lon_lat[:, 0] + error_m[0] / METRES_PER_DEGREE / np.cos(np.radians(lon_lat[:, 1]))
    columns = {"lat": lon_lat[:, 1] + error_m[1] / METRES_PER_DEGREE, "lon": (lon + 180) % 360 - 180}
    if phone.reports_speed:
        speed_error_m_s = 0.04 * phone.gps_error_m * generate_smooth_noise(fix_count, 2, rng)
        columns["speed"] = (speed_m_s + speed_error_m_s).clip(0)
    return columns | {"accuracy": accuracy_m}


def _build_rotation_matrix(mount: Mount) -> FloatArray:
    """Return the rotation from the vehicle's axes (forward, left, up) to the phone's."""
    rotation = np.eye(3)
    for (i, j), angle in (((2, 0), mount.pitch_rad), ((1, 2), mount.roll_rad), ((0, 1), mount.yaw_rad)):
        givens = np.eye(3)
        givens[[i, i, j, j], [i, j, i, j]] = np.cos(angle), np.sin(angle), -np.sin(angle), np.cos(angle)
        rotation = givens @ rotation
    return rotation.astype(np.float32)
