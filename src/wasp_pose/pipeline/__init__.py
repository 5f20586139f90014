"""Whole runs and searches, the DVC stages, new projects and workspaces."""
