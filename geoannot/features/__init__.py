"""Feature extraction: a ride becomes `Windows`, and its windows and route become `Passes`.

Every feature is declared in `geoannot.core.feature_specs`.
"""
