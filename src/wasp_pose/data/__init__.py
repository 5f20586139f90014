"""Annotations, splits, prepared shards, augmentation and synthetic data."""
