"""Rows and where they live: arrays, tables, files and clusters."""
