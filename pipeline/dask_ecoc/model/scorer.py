"""Linear columns on sparse rows."""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.arrays import Array, Csr, csr, kernel
from dask_ecoc.learners.linear import row_outputs
from dask_ecoc.model.parts import Batch, Part


def stored_weights(weights: Array, quantise: bool) -> tuple[Array, Array]:
    """A block's weights as they are saved, and the factor of each feature's. Overwrites `weights`."""
    if not quantise:
        return weights, np.ones(len(weights), np.float32)
    scales = np.maximum(weights.max(axis=1), -weights.min(axis=1)) / np.float32(127)
    weights /= np.maximum(scales, np.float32(1e-30))[:, None]
    return np.rint(weights, out=weights).astype(np.int8), scales


@kernel
def _block_outputs(rows: Csr, weights: Array, scales: Array, block: int, outputs: Array) -> None:
    starts, features, values = rows
    scaled = np.empty(len(weights), np.float32)
    for row in range(len(outputs)):
        first = last = starts[row]
        while last < starts[row + 1] and features[last] < len(weights):
            scaled[last - first] = values[last] * scales[features[last]]
            last += 1
        row_outputs(features[first:last], scaled, weights, outputs[row, block])


@dataclass(eq=False)
class LinearScorer(Part):
    """Columns come in equal blocks, as they were trained. Only the commonest features, which come first, have weights."""

    kind = "linear-scorer"
    weights: Array  # blocks by features by a block's columns; int8 or float32
    scales: Array  # blocks by features
    biases: Array  # by column; without the padding at the end of the last block

    @property
    def row_bytes(self) -> int:
        return 8 * len(self.biases)

    def apply(self, batch: Batch) -> None:
        count, (blocks, _, width) = batch.features.shape[0], self.weights.shape
        outputs = np.empty((count, blocks, width), np.float32)
        for block in range(blocks):
            _block_outputs(csr(batch.features), self.weights[block], self.scales[block], block, outputs)
        batch.outputs = outputs.reshape(count, blocks * width)[:, : len(self.biases)] + self.biases
