"""Domain-randomised vehicles, mounts, sensors and disturbances for `synthetic`.

Transfer functions are evaluated at ``s`` = i × frequency in Hz. The literals are the sampling ranges.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq
from scipy.ndimage import uniform_filter1d

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import GRAVITY_M_S2, Motion
from geoannot.settings import Mode
from geoannot.simulation.road_profiles import STEP_M
from geoannot.simulation.speed_profile import generate_smooth_noise

type ComplexArray = NDArray[Any]

_SOLVER_HZ = 200.0
_WHEELBASE_RANGES_M = frozendict({Mode.BICYCLE: (0.95, 1.3), Mode.SCOOTER: (0.8, 1.2), Mode.CAR: (2.3, 3.3)})


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw one value from the log-uniform distribution between `low` and `high`."""
    return float(low * (high / low) ** rng.random())


def generate_motion(
    mode: Mode, slope: FloatArray, speed_m_s: FloatArray, along_m: FloatArray, rng: np.random.Generator
) -> Motion:
    """Generate the recording of a random phone on a random vehicle, from `speed_m_s` and `along_m` at 1 Hz.

    Only the vertical axis of the accelerometer is simulated; the other two are zero.
    """
    is_car = mode is Mode.CAR
    rate_hz = float(rng.choice([25, 50, 100, 200], p=[0.04, 0.18, 0.58, 0.2]))
    samples = slice(0, int((len(along_m) - 1) * _SOLVER_HZ), int(_SOLVER_HZ / rate_hz))
    time_s = np.arange(samples.stop) / _SOLVER_HZ
    speed = np.interp(time_s, np.arange(len(along_m)), speed_m_s)
    position = (along_m[0] + np.cumsum(speed) / _SOLVER_HZ) / STEP_M
    index = position.astype(np.intp)
    fraction, speed = (position - index).astype(np.float32), speed.astype(np.float32)
    size = next_fast_len(len(time_s) + 200, real=True)
    s = (1j * rfftfreq(size, 1 / _SOLVER_HZ)).astype(np.complex64)

    def compute_velocity_spectrum(wheel_slope: FloatArray) -> ComplexArray:
        """Compute the spectrum of the vertical velocity of a wheel that follows `wheel_slope`."""
        increment = np.diff(wheel_slope).take(index, mode="clip")
        return rfft(speed * (wheel_slope.take(index, mode="clip") + fraction * increment), size)

    patch_m = sample_log_uniform(rng, 0.1, 0.3) if is_car else sample_log_uniform(rng, 0.04, 0.16)
    front = uniform_filter1d(slope, round(patch_m / STEP_M))
    # Each rider follows a slightly different wheel path.
    front *= np.exp(rng.uniform(0, 0.1) * generate_smooth_noise(len(slope) // 64, 25, rng)).repeat(64)
    wheelbase_m = rng.uniform(*_WHEELBASE_RANGES_M[mode])
    rear = np.roll(front, round(wheelbase_m / STEP_M))
    front_weight = 1 if rng.random() < 0.3 else rng.uniform(0.4, 0.9) if is_car else rng.beta(0.9, 0.6)

    is_on_body = is_car or rng.random() < 0.25
    is_on_rider = is_on_body and not is_car
    vehicle = _sample_vehicle_response(mode, s, is_on_body, rng)
    mount = _sample_mount_response(s, rate_hz, is_on_rider, rng)
    body_noise = _sample_body_noise(mode, s, size, is_on_rider, rng)
    road = (
        2 * np.pi * s * vehicle * compute_velocity_spectrum(front_weight * front + (1 - front_weight) * rear)
    )
    response_m_s2 = irfft((road + body_noise) * mount, size)[samples]
    rattle_sd = max(rng.uniform(-0.2, 0.4), 0) * (rate_hz / _SOLVER_HZ) ** 0.5
    vertical = response_m_s2 * (1 + rattle_sd * rng.standard_normal(len(response_m_s2), np.float32))
    vertical += _generate_disturbance(mode, response_m_s2, speed[samples], is_on_body, rate_hz, rng)
    range_m_s2 = GRAVITY_M_S2 * float(rng.choice([2, 4, 8], p=[0.12, 0.3, 0.58]))
    accel = (vertical * float(np.exp(rng.normal(0, 0.06))) + GRAVITY_M_S2).clip(-range_m_s2, range_m_s2)

    gyro_rad_s = None
    if not is_car and rng.random() < 0.4:
        # A flexible mount also rotates the phone, increasingly with frequency.
        bending = max(rng.uniform(-0.1, 0.2), 0) * road * s / (s + 10)
        pitch = vehicle * compute_velocity_spectrum(front - rear) / wheelbase_m + bending
        gyro_rad_s = _generate_gyro(
            irfft(pitch * mount, size)[samples], response_m_s2, is_on_body, rate_hz, rng
        )
    return Motion(
        time_s=time_s[samples],
        accel_m_s2=np.pad(accel[None], ((2, 0), (0, 0))),
        vertical_m_s2=accel - GRAVITY_M_S2,
        gyro_rad_s=gyro_rad_s,
        rate_hz=rate_hz,
        has_gravity=True,
    )


def _evaluate_quadratic(s: ComplexArray, frequency_hz: float, damping: float) -> ComplexArray:
    """Evaluate the characteristic polynomial of a second-order system at `s`."""
    return 1 + s * (2 * damping / frequency_hz) + (s / frequency_hz) ** 2


def _sample_transmissibility(
    s: ComplexArray,
    range_hz: tuple[float, float],
    damping_range: tuple[float, float],
    rng: np.random.Generator,
) -> ComplexArray:
    """Sample a mass-spring-damper system, and return its response at `s` to base excitation."""
    frequency_hz, damping = sample_log_uniform(rng, *range_hz), sample_log_uniform(rng, *damping_range)
    return (1 + s * (2 * damping / frequency_hz)) / _evaluate_quadratic(s, frequency_hz, damping)


def _sample_vehicle_response(
    mode: Mode, s: ComplexArray, is_on_body: bool, rng: np.random.Generator
) -> ComplexArray:
    """Sample the transfer function from the road to the frame or, if `is_on_body`, to the sprung mass."""
    if mode is Mode.CAR:
        wheel_ranges = (8.0, 15), (0.005, 0.05), (4.5, 12)
        body_ranges = (0.9, 1.9), (0.17, 0.45)
    elif is_on_body or rng.random() < 0.6:
        wheel_ranges = (6.5, 26), (0.04, 0.35), (0.4, 6)
        body_ranges = (2.3, 6), (0.13, 0.6)
    else:  # The rider and the vehicle move as one mass.
        return _sample_transmissibility(s, (4.5, 30), (0.12, 0.5), rng)
    wheel_hz, wheel_damping, mass_ratio = (sample_log_uniform(rng, *limits) for limits in wheel_ranges)
    body = _sample_transmissibility(s, *body_ranges, rng)
    tyre = 1 + s * (2 * wheel_damping / wheel_hz)
    frame = tyre / (tyre + (s / wheel_hz) ** 2 * (1 + mass_ratio * body))
    body_weight = 1 if mode is Mode.CAR else min(rng.uniform(0.1, 1.8), 1) * is_on_body
    return frame * (1 + body_weight * (body - 1))


def _sample_mount_response(
    s: ComplexArray, rate_hz: float, is_on_rider: bool, rng: np.random.Generator
) -> ComplexArray:
    """Sample the transfer function of the sensor's low-pass filter and the mount."""
    response = 1 / _evaluate_quadratic(s, rate_hz * sample_log_uniform(rng, 0.3, 1.5), 0.7)
    if is_on_rider:
        response /= _evaluate_quadratic(s, sample_log_uniform(rng, 7, 25), sample_log_uniform(rng, 0.25, 0.7))
    elif rng.random() < 0.7:
        response *= _sample_transmissibility(s, (12, 70), (0.08, 0.45), rng)
    return response


def _sample_body_noise(
    mode: Mode, s: ComplexArray, size: int, is_on_rider: bool, rng: np.random.Generator
) -> ComplexArray:
    """Sample the spectrum of `size` samples of broadband acceleration that the road does not cause."""
    noise_m_s2 = sample_log_uniform(rng, 0.2, 7) if is_on_rider else sample_log_uniform(rng, 0.02, 0.3)
    spectrum = noise_m_s2 * (size / 2) ** 0.5 * rng.standard_normal(2 * len(s), np.float32).view(np.complex64)
    if mode is not Mode.CAR and rng.random() < (0.75 if is_on_rider else 0.2):
        # Irregular pedalling excites the rider's body, over too wide a band to be suppressed as a peak.
        peak_m_s2 = sample_log_uniform(rng, 0.5, 4) if is_on_rider else sample_log_uniform(rng, 0.2, 1.2)
        peak_hz, damping = sample_log_uniform(rng, 1.8, 4), sample_log_uniform(rng, 0.15, 0.5)
        numerator = peak_m_s2 / noise_m_s2 * s * (2 * damping / peak_hz)
        spectrum *= 1 + numerator / _evaluate_quadratic(s, peak_hz, damping)
    return spectrum


def _generate_gyro(
    pitch_rad_s: FloatArray,
    accel_m_s2: FloatArray,
    is_on_body: bool,
    rate_hz: float,
    rng: np.random.Generator,
) -> FloatArray:
    """Generate rows of pitch, roll and yaw rate. Some are uninformative, which the network must detect."""
    pitch_sd_rad_s = (
        sample_log_uniform(rng, 0.008, 0.3) if is_on_body else sample_log_uniform(rng, 0.0015, 0.025)
    )
    drifts = [
        (pitch_sd_rad_s, sample_log_uniform(rng, 0.12, 0.8)),
        (sample_log_uniform(rng, 0.015, 0.12), 0.6),
        (sample_log_uniform(rng, 0.05, 0.25), 0.8),
    ]
    gyro = np.array(
        [sd * generate_smooth_noise(len(pitch_rad_s), period_s * rate_hz, rng) for sd, period_s in drifts],
        np.float32,
    )
    variant = rng.random()
    is_informative = variant < 0.75
    if is_informative:
        gyro[0] += pitch_rad_s
    elif variant < 0.87:  # A loose mount rotates in proportion to the acceleration.
        gyro[0] += sample_log_uniform(rng, 0.003, 0.1) * accel_m_s2
    if variant > 0.8:
        gyro *= sample_log_uniform(rng, 0.01, 3)
    noise_floor_rad_s = sample_log_uniform(rng, 0.001, 0.01 if is_informative else 0.1)
    noise_rad_s = noise_floor_rad_s + sample_log_uniform(rng, 0.001, 0.05) * np.abs(accel_m_s2)
    gyro += noise_rad_s * rng.standard_normal(gyro.shape, np.float32)
    # Occasionally confuse degrees with radians, or simulate a failed sensor.
    return gyro * float(rng.choice([1, 57.3, 1 / 57.3, 0], p=[0.94, 0.02, 0.02, 0.02]))


def _generate_disturbance(
    mode: Mode,
    response_m_s2: FloatArray,
    speed_m_s: FloatArray,
    is_on_body: bool,
    rate_hz: float,
    rng: np.random.Generator,
) -> FloatArray:
    """Generate the acceleration due to sway, sensor noise, wheel runout, and the engine or pedalling."""
    sample_count, is_car = len(response_m_s2), mode is Mode.CAR

    def generate_drift(period_s: float) -> FloatArray:
        return generate_smooth_noise(sample_count, period_s * rate_hz, rng).astype(np.float32)

    # In real recordings, low-frequency power grows with the vibration level by more than the road explains.
    rms_m_s2 = np.sqrt(uniform_filter1d(response_m_s2**2, int(2 * rate_hz)).clip(0))
    median_sway_m_s2 = sample_log_uniform(rng, 0.01, 0.12) if is_car else sample_log_uniform(rng, 0.04, 0.45)
    coupling = rng.uniform(*((-0.07, 0.07) if is_car else (0, 0.3) if is_on_body else (-0.1, 0.1)))
    sway_m_s2 = (
        median_sway_m_s2 * np.exp(rng.uniform(0, 0.35) * generate_drift(8)) + max(coupling, 0) * rms_m_s2
    )
    total = sway_m_s2 * generate_drift(sample_log_uniform(rng, 0.12, 1))
    total += sample_log_uniform(rng, 0.008, 0.12) * rng.standard_normal(sample_count, np.float32)
    wheel_radius_m = 0.12 if mode is Mode.SCOOTER else rng.uniform(0.28, 0.37)
    wheel_rad = np.cumsum(speed_m_s / rate_hz / wheel_radius_m)
    runout_m_s2 = sample_log_uniform(rng, 0.01, 0.2) * (speed_m_s / speed_m_s.mean()) ** 2
    total += runout_m_s2 * np.sin(wheel_rad.astype(np.float32))
    if is_car:
        engine_m_s2, engine_rad_s = sample_log_uniform(rng, 0.005, 0.15), sample_log_uniform(rng, 80, 300)
        total += engine_m_s2 * np.sin(np.arange(sample_count) * (engine_rad_s / rate_hz))
    elif mode is Mode.BICYCLE:
        median_cadence_hz, log_cadence_sd = sample_log_uniform(rng, 0.75, 1.7), rng.uniform(0, 0.16)
        cadence_hz = median_cadence_hz * np.exp(
            log_cadence_sd * generate_drift(sample_log_uniform(rng, 3, 20))
        )
        crank_rad = (np.cumsum(cadence_hz, dtype=np.float64) * (2 * np.pi / rate_hz)).astype(np.float32)
        effort = (3 * (generate_drift(sample_log_uniform(rng, 5, 25)) + rng.uniform(0.3, 2.5))).clip(0, 1)
        amplitudes = sample_log_uniform(rng, 0.1, 1.3) * np.array([1, 1, 0.3, 0.3])
        amplitudes *= rng.random(4) ** [1.5, 0.5, 2, 2]
        if rng.random() < 0.1:  # The phone is in a trouser pocket.
            amplitudes = sample_log_uniform(rng, 1, 5) * np.array([1, 0.4, 0.2, 0.1]) * rng.uniform(0.4, 1, 4)
        for harmonic, amplitude in enumerate(amplitudes.tolist(), 1):
            total += amplitude * effort * np.sin(harmonic * crank_rad + harmonic**2)
    return total
