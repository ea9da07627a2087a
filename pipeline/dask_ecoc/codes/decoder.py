"""What the decoders of fixed codewords have in common."""

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.parts import Part


class CodeDecoder(Part):
    """Lists the classes whose codewords best match the columns' outputs."""

    def words_of(self, classes: Array) -> Array:
        """The codewords of some classes: int8, classes by columns."""
        raise NotImplementedError

    def column_outputs(self, outputs: Array) -> Array:
        """A scorer's outputs without any padding, so that they line up with `words_of`."""
        return outputs


class ClassCode(CodeDecoder):
    """A code in which each class has a word of its own, so that each column is a binary problem."""

    @property
    def columns(self) -> int:
        raise NotImplementedError

    def targets(self, span: range) -> Array:
        """Some columns of the code: int8, classes by columns."""
        raise NotImplementedError
