"""The sizes past which Schuss refuses a job at once, before it can exhaust the machine."""

MAX_CLASSES = 10_000
MAX_TERMS = 50_000_000
MAX_COEFFICIENTS = 200_000_000
MAX_COLUMNS = 100_000  # of a table; wider data belongs in a sparse matrix or a LIBSVM file
MAX_LEVELS = 1_000_000  # distinct values of one text column
MAX_LEVEL_BYTES = 64_000_000  # the text of those values together
MAX_ROW_BYTES = 64_000_000  # one row of a text file
MAX_SHEET_BYTES = 2_000_000_000  # a spreadsheet, unpacked
MAX_SHEET_CELLS = 100_000_000
