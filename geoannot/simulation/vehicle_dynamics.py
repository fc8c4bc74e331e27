"""Time-domain half-car model, from the road profile through vehicle and mount to the sensor's filter."""

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.jit import njit_cached
from geoannot.core.ride import GRAVITY_M_S2
from geoannot.simulation.road_profiles import STEP_M
from geoannot.simulation.setups import Setup
from geoannot.simulation.speed_profile import TICK_S, SpeedProfile, generate_smooth_noise

SOLVER_HZ = 500.0

_NOISE_LENGTH = 1 << 16


def simulate_vibration(
    setup: Setup, slope: FloatArray, speeds: SpeedProfile, time_s: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Simulate the road-induced motion of the phone at the sorted times `time_s`.

    `slope` is the slope of the wheel track at each `STEP_M`. The four rows of the result are the vertical,
    longitudinal and lateral acceleration in m/s², and the pitch rate in rad/s.
    """
    vehicle, mount = setup.vehicle, setup.mount
    rear_padding = int(vehicle.wheelbase_m / STEP_M) + 2
    slope = np.pad(slope, (rear_padding, 80))
    patch_steps = vehicle.patch_m / STEP_M
    patch = (patch_steps / 2 + 0.5 - np.abs(np.arange(-6, 7))).clip(0, 1).astype(np.float32)
    height_m = np.cumsum(np.convolve(slope, patch / patch.sum(), "same"), dtype=np.float64) * STEP_M
    wheel_rad = np.arange(len(slope), dtype=np.float32) * np.float32(STEP_M / vehicle.wheel_radius_m)
    height_m += vehicle.runout_m * (np.sin(wheel_rad) + 0.35 * np.sin(2 * wheel_rad + 1))

    sprung_kg = vehicle.sprung_kg * np.array([vehicle.front_share, 1 - vehicle.front_share])
    spring_rad_s = 2 * np.pi * vehicle.spring_hz
    # A mount is stiffest along its vertical axis, so each axis has a different natural frequency.
    mount_rad_s = 2 * np.pi * np.minimum(mount.resonance_hz * np.array([1, 0.8, 0.65]), SOLVER_HZ / 6)
    # The sensor's filter is two cascaded one-pole stages, each with a cutoff of 1.55 times the bandwidth.
    filter_alpha = float(1 - np.exp(-2 * np.pi * 1.55 * setup.phone.bandwidth_hz / SOLVER_HZ))
    envelope = np.exp(0.25 * generate_smooth_noise(len(speeds.effort), 5, rng)) * (0.6 + 0.4 * speeds.effort)
    vibration = np.zeros((4, len(time_s)), np.float32)
    _integrate_motion(
        height_m,
        speeds.along_m / STEP_M + rear_padding,
        mount.jostle_m_s2 * envelope * (speeds.speed_m_s / vehicle.cruise_m_s).clip(0.05, 1),
        rng.standard_normal(_NOISE_LENGTH, np.float32),
        time_s * SOLVER_HZ,
        (vehicle.wheelbase_m, vehicle.tyre_n_m, vehicle.tyre_n_s_m, vehicle.unsprung_kg),
        (spring_rad_s**2, 2 * vehicle.damping * spring_rad_s),
        sprung_kg,
        (mount.sprung_share, mount.front_share, mount.lever, mount.damping, mount.rattle, filter_alpha),
        mount_rad_s,
        np.zeros((7, 4)),
        vibration,
    )
    return vibration


@njit_cached
def _integrate_motion(
    height_m: FloatArray,
    front_positions: FloatArray,
    jostle_m_s2: FloatArray,
    noise: FloatArray,
    sample_steps: FloatArray,
    wheels: tuple[float, float, float, float],
    suspension: tuple[float, float],
    sprung_kg: FloatArray,
    mount: tuple[float, float, float, float, float, float],
    mount_rad_s: FloatArray,
    state: FloatArray,
    vibration: FloatArray,
) -> None:
    """Integrate the model by the semi-implicit Euler method, and write the samples to `vibration`.

    `front_positions` is the front wheel's fractional index into `height_m` at each tick. `sample_steps`
    holds the sample times in solver steps. The rows of `state` are:

    - 0 and 1, per wheel: height and velocity of the unsprung mass, then of the sprung mass;
    - 2 to 4, per mount axis: acceleration, its derivative, and the two filter stages;
    - 5: the previous road height under each wheel;
    - 6: a buffer for each axis's input, and then for its last output increment.
    """
    wheelbase_m, tyre_n_m, tyre_n_s_m, unsprung_kg = wheels
    spring_1_s2, damper_1_s = suspension
    sprung_weight, front_weight, lever, mount_damping, rattle, filter_alpha = mount
    dt, inverse_mass = 1 / SOLVER_HZ, 1 / unsprung_kg
    road_row, buffer_row = 5, 6
    sample = step = 0
    while sample < len(sample_steps):
        tick = min(step * (dt / TICK_S), len(front_positions) - 1.001)
        i = int(tick)
        front_position = front_positions[i] + (tick - i) * (front_positions[i + 1] - front_positions[i])
        jostle = jostle_m_s2[i]
        upward = pitching = pitch_rate = 0.0
        for wheel in range(2):
            position = front_position - wheel * wheelbase_m * (1 / STEP_M)
            i = int(position)
            road_m = height_m[i] + (position - i) * (height_m[i + 1] - height_m[i])
            if step == 0:
                state[wheel, 0] = state[wheel, 2] = state[road_row, wheel] = road_m
            tyre_n = tyre_n_m * (road_m - state[wheel, 0])
            tyre_n += tyre_n_s_m * ((road_m - state[road_row, wheel]) * SOLVER_HZ - state[wheel, 1])
            # The contact force cannot be negative: at this dynamic force the wheel leaves the ground.
            min_tyre_n = -(unsprung_kg + sprung_kg[wheel]) * GRAVITY_M_S2
            body = spring_1_s2 * (state[wheel, 0] - state[wheel, 2])
            body += damper_1_s * (state[wheel, 1] - state[wheel, 3])
            frame = ((tyre_n if tyre_n > min_tyre_n else min_tyre_n) - body * sprung_kg[wheel]) * inverse_mass
            state[road_row, wheel] = road_m
            state[wheel, 1] += dt * frame
            state[wheel, 0] += dt * state[wheel, 1]
            state[wheel, 3] += dt * body
            state[wheel, 2] += dt * state[wheel, 3]
            acceleration = frame + sprung_weight * (body - frame)
            velocity = state[wheel, 1] + sprung_weight * (state[wheel, 3] - state[wheel, 1])
            upward += acceleration * (1 - front_weight if wheel else front_weight)
            pitching += acceleration if wheel else -acceleration
            pitch_rate += (2 * wheel - 1) * velocity

        state[buffer_row, 0] = upward
        state[buffer_row, 1] = lever * pitching
        state[buffer_row, 2] = 0.3 * (upward + pitching)
        for axis in range(3):
            row, rad_s = 2 + axis, mount_rad_s[axis]
            excitation = state[buffer_row, axis] + jostle * noise[(step + 9973 * axis) % _NOISE_LENGTH]
            restoring = rad_s * (excitation - state[row, 0]) - 2 * mount_damping * state[row, 1]
            state[row, 1] += dt * rad_s * restoring
            state[row, 0] += dt * state[row, 1]
            measured = state[row, 0] * (1 + rattle * noise[(step + 9973 * (axis + 3)) % _NOISE_LENGTH])
            state[row, 2] += filter_alpha * (measured - state[row, 2])
            state[buffer_row, axis] = filter_alpha * (state[row, 2] - state[row, 3])
            state[row, 3] += state[buffer_row, axis]
        while sample < len(sample_steps) and sample_steps[sample] <= step:
            lag_steps = step - sample_steps[sample]
            for axis in range(3):
                vibration[axis, sample] = state[2 + axis, 3] - lag_steps * state[buffer_row, axis]
            vibration[3, sample] = pitch_rate / wheelbase_m
            sample += 1
        step += 1
