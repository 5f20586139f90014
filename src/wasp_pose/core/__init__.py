"""Skeletons, poses, geometry, settings, errors and small helpers."""
