"""Rows in many parts: in memory, spilled to disk, or on the workers of a cluster."""
