"""Distances between plans, and from a plan to an ensemble's centroid."""
