"""Simulated fleets of riders on a real street network, with ground-truth roughness and surface."""

lazy from geoannot.simulation.fleet import plan_fleet

__all__ = ["plan_fleet"]
