"""The forms that a dense model can take, their sizes, and those worth trying within a limit."""

from dataclasses import dataclass

from dask_ecoc.recipes.dense.rounding import EXACT

_DECODER_BITS = 16
_AXIS_BITS = 8
_LEAST_BITS = 4
_FEWER_BITS = ((8, _AXIS_BITS), (8, _LEAST_BITS), (_LEAST_BITS, _LEAST_BITS))  # of words and of axes
_LEAST_WEIGHT_BITS = 8
_HEADER_BYTES = 3000  # of the arrays and plain values of the decoder, the experts and the calibrator


@dataclass(frozen=True)
class Form:
    """All that decides how large a model's decoder and experts are."""

    rank: int
    word_bits: int
    axes: int  # of each expert; 0 for none
    axis_bits: int

    @classmethod
    def usual(cls, rank: int, axes: int, quantise: bool) -> "Form":
        """The form of a model without a limit."""
        return cls(rank, _DECODER_BITS, axes, _AXIS_BITS) if quantise else cls(rank, EXACT, axes, EXACT)

    @classmethod
    def least(cls, quantise: bool) -> "Form":
        bits = _LEAST_BITS if quantise else EXACT
        return cls(1, bits, 0, bits)

    @property
    def weight_bits(self) -> int:
        return max(self.word_bits, _LEAST_WEIGHT_BITS)

    def size(self, classes: int, width: int) -> int:
        """The most bytes that the decoder, the experts and the calibrator take."""

        def outputs(bits: int) -> int:
            return -(-self.rank * bits // 8)

        decoder = width * outputs(self.weight_bits) + classes * outputs(self.word_bits) + 8 * self.rank
        expert = self.axes * (outputs(self.axis_bits) + 8) + 4 if self.axes else 0
        return _HEADER_BYTES + decoder + classes * (expert + 4)  # each class has a prior


def forms_within(room: int, whole: Form, classes: int, width: int) -> list[Form]:
    """List the cuts of `whole` that are worth trying in `room` bytes. The first is the one to take without a trial.

    For each number of axes, bits are given up only while that makes room for a higher rank.
    """
    forms = []
    for axes in sorted({whole.axes * eighths // 8 for eighths in (0, 1, 2, 4, 6, 8)}):
        reached = 0
        for word_bits, axis_bits in [(EXACT, EXACT)] if whole.word_bits == EXACT else _FEWER_BITS:
            by_rank = (Form(rank, word_bits, axes, axis_bits) for rank in range(whole.rank, max(axes - 1, reached), -1))
            form = next((each for each in by_rank if each.size(classes, width) <= room), None)
            if form and (axis_bits != _AXIS_BITS or form.rank == whole.rank):  # rank is worth more than exact axes
                forms.append(form)
                reached = form.rank
    return forms
