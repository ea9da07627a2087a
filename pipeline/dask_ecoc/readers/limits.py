"""Limits on input, far above real use, that keep a wrong or damaged file from exhausting memory."""

MAX_LINE_LENGTH = 2**24  # characters in a line, or in a CSV row that spans lines
MAX_LABEL_LENGTH = 1000  # characters
MAX_LABELS_A_ROW = 1000
MAX_INDEX = 2**32 - 1  # numbers above belong to named features
MAX_DENSE_WIDTH = 2**20
MAX_COLUMNS = 2**16  # in a CSV header, or keys at the start of a JSON Lines file
