"""The sizes past which Schuss refuses a job at once, before it can exhaust the machine."""

MAX_CLASSES = 10_000
MAX_TERMS = 50_000_000
MAX_COEFFICIENTS = 200_000_000
