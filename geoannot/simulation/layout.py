"""File names in a fleet directory.

They have a module of their own so that a run can detect a fleet without importing the simulator.
"""

RIDES_DIRECTORY = "rides"
TRUTH_FILE = "truth.parquet"
FLEET_FILE = "fleet.json"
