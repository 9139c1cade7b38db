"""Typed columns, and the encoding that turns them into a model's terms."""
