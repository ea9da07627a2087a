"""Limits and defaults that more than one setting or command refers to."""

MAX_CLASSES = 1 << 24
MAX_COLUMNS = 1 << 15
MAX_TOP = 10_000
USUAL_TARGETS = (0.9, 0.95, 0.99)  # of precision, which are reported unasked
DEFAULT_TOP = 10
FOLDS, SUSPECTS = 5, 1000  # of an audit, by default
DEFAULT_TOLERANCE = 1.0  # points of top-1 that compression may cost
LEAST_ROWS = 3  # for which anything that a model keeps may stand, unless its class has fewer
MAX_LEVELS = 32  # of a taxonomy

NO_PARENT = -1

# The measures of several labels that are taken at each row's first k answers, by the start of their keys.
AT_K = {
    "precision": "precision",
    "recall": "recall",
    "ndcg": "nDCG",
    "f1": "F1",
    "ps_precision": "propensity-scored precision",
}
