"""The random projection of a compressed model."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.parts import Batch, Part
from dask_ecoc.projection import Projection


@dataclass(eq=False)
class Compressor(Part):
    """Replaces features by their random projection.

    Projected rows are centred, and share one scale, so that their angles are those that the theory speaks of.
    """

    kind = "compressor"
    projection: str
    features: int
    seed: int
    mean: Array  # by dimension
    scale: float
    sparse: bool  # the result is given as a sparse matrix, for the learners that stream those

    @property
    def row_bytes(self) -> int:
        return 32 * len(self.mean)

    def compress(self, rows: Matrix) -> Matrix:
        matrix = Projection(kind=self.projection, features=self.features, dimension=len(self.mean), seed=self.seed)
        projected = matrix.apply(rows)
        projected -= self.mean
        projected *= np.float32(self.scale)
        return sp.csr_array(projected) if self.sparse else projected

    def apply(self, batch: Batch) -> None:
        batch.features = self.compress(batch.features)
