"""Small frames whose rows give their classes away."""

import numpy as np
import pandas as pd

WORDS = {"jugs": "pouring pitcher", "lids": "vented cover", "pans": "frying skillet", "tins": "baking mould"}
CLASSES = list(WORDS)
MEASURES = ["width", "height", "depth"]


def products(rows=200):
    """The text tells the label, and so do any two measures. `number` is the label's, and `sku` is the row's own."""
    random = np.random.default_rng(0)
    numbers = random.permutation(np.arange(rows) % 4)
    centres = np.array([[0, 10, 20], [10, 20, 30], [20, 30, 0], [30, 0, 10]])
    labels = [CLASSES[number] for number in numbers]
    return pd.DataFrame(centres[numbers] + random.normal(size=(rows, 3)), columns=MEASURES).assign(
        text=[f"{WORDS[label]} size{n % 7}" for n, label in enumerate(labels)],
        label=labels,
        number=numbers,
        shop=random.integers(20, size=rows),
        sku=random.permutation(rows) * 3,
    )
