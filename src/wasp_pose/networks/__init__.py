"""Trunks, heads and layers, and running or exporting them with PyTorch."""
