"""Detect the local defects that one ride hit, such as potholes, kerbs and joints."""
