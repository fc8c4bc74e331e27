from dataclasses import replace

import numpy as np
import pytest

from geoannot.core.ride import GRAVITY_M_S2
from geoannot.settings import Mode
from geoannot.simulation.road_profiles import STEP_M
from geoannot.simulation.setups import draw_setup
from geoannot.simulation.speed_profile import TICK_S, SpeedProfile
from geoannot.simulation.vehicle_dynamics import simulate_vibration

SPEED_M_S = 5.0
TIME_S = np.arange(0, 20, 0.004)


def simulate_sine_response(mode, wavelength_m, height_m):
    """Return a vehicle and its steady-state vertical acceleration at the front wheel on a sinusoid."""
    rng = np.random.default_rng(3)
    setup = draw_setup(mode, rng, mount_location="console" if mode is Mode.CAR else "handlebar", rate_hz=500)
    mount = replace(setup.mount, front_share=1.0, rattle=0.0, jostle_m_s2=0.0, resonance_hz=80.0, damping=0.7)
    setup = replace(setup, mount=mount, vehicle=replace(setup.vehicle, runout_m=0.0))
    along_m = np.arange(0, 21, TICK_S) * SPEED_M_S
    speeds = SpeedProfile(along_m, np.full(len(along_m), SPEED_M_S), 0 * along_m, 0 * along_m)
    slope = np.diff(height_m * np.sin(2 * np.pi * np.arange(0, 110, STEP_M) / wavelength_m)) / STEP_M
    vibration = simulate_vibration(setup, slope.astype(np.float32), speeds, TIME_S, rng)
    return setup.vehicle, vibration[0, TIME_S > 10]


@pytest.mark.parametrize("mode", [Mode.BICYCLE, Mode.SCOOTER, Mode.CAR])
@pytest.mark.parametrize("frequency_hz", [1.0, 3.0, 8.0])
def test_solver_matches_analytic_transfer_function(mode, frequency_hz):
    vehicle, upward = simulate_sine_response(mode, SPEED_M_S / frequency_hz, 1e-4)
    s = 2j * np.pi * frequency_hz
    spring_rad_s = 2 * np.pi * vehicle.spring_hz
    sprung_kg = vehicle.sprung_kg * vehicle.front_share
    suspension = sprung_kg * spring_rad_s * (spring_rad_s + 2 * vehicle.damping * s)
    tyre = vehicle.tyre_n_m + vehicle.tyre_n_s_m * s
    system = [
        [vehicle.unsprung_kg * s**2 + suspension + tyre, -suspension],
        [-suspension, sprung_kg * s**2 + suspension],
    ]
    frame, body = np.linalg.solve(system, [tyre, 0])
    gain = abs(s**2 * (body if mode is Mode.CAR else frame))
    gain *= np.sinc(vehicle.patch_m * frequency_hz / SPEED_M_S)
    assert upward.std() == pytest.approx(1e-4 * gain / np.sqrt(2), rel=0.08)


def test_wheel_lift_off_makes_large_responses_asymmetric():
    _, linear = simulate_sine_response(Mode.BICYCLE, 1.0, 0.0005)
    _, nonlinear = simulate_sine_response(Mode.BICYCLE, 1.0, 0.05)
    assert linear.max() == pytest.approx(-linear.min(), rel=0.1)
    assert nonlinear.max() > -1.3 * nonlinear.min() > GRAVITY_M_S2
