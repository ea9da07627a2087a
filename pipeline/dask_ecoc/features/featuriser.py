"""What the sparse and the dense featuriser have in common."""

from dask_ecoc.features.census import Layout
from dask_ecoc.parts import Part


class Featuriser(Part):
    """Turns rows, as they were read, into the matrix that is learned from."""

    role = "featuriser"
    given: bool  # rows have sparse entries: indices, named features or categories

    @property
    def layout(self) -> Layout:
        """The kinds of features that its rows must have."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of features that it gives."""
        raise NotImplementedError
