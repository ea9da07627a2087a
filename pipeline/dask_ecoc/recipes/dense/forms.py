"""The forms that a dense model can take, their sizes, and those worth trying within a limit."""

from dataclasses import dataclass, replace

from dask_ecoc.recipes.dense.rounding import EXACT

_DECODER_BITS = 16
_AXIS_BITS = 8
_PROTOTYPE_BITS = 8
_LEAST_BITS = 4
_FEWER_BITS = ((8, _AXIS_BITS), (8, _LEAST_BITS), (_LEAST_BITS, _LEAST_BITS))  # of words and of axes
_LEAST_WEIGHT_BITS = 8
_HEADER_BYTES = 3000  # of the arrays and plain values of the decoder, the experts and the calibrator
_PROTOTYPE_HEADER_BYTES = 1500
_LEAST_PROTOTYPES = 2  # a class
_DECODER_SHARE = 0.2  # of the room, beside prototypes


@dataclass(frozen=True)
class Form:
    """All that decides how large a model's decoder, experts and prototypes are."""

    rank: int
    word_bits: int
    axes: int  # of each expert; 0 for none
    axis_bits: int
    prototypes: int = 0  # of all classes, at most
    prototype_bits: int = _PROTOTYPE_BITS

    @classmethod
    def usual(cls, rank: int, axes: int, prototypes: int, quantise: bool) -> "Form":
        """The form of a model without a limit."""
        word_bits, axis_bits = (_DECODER_BITS, _AXIS_BITS) if quantise else (EXACT, EXACT)
        return cls(rank, word_bits, axes, axis_bits, prototypes, _PROTOTYPE_BITS if quantise else EXACT)

    @classmethod
    def least(cls, quantise: bool) -> "Form":
        bits = _LEAST_BITS if quantise else EXACT
        return cls(1, bits, 0, bits)

    @property
    def weight_bits(self) -> int:
        return max(self.word_bits, _LEAST_WEIGHT_BITS)

    def size(self, classes: int, width: int) -> int:
        """The most bytes that the decoder, the experts, the prototypes and the calibrator take."""

        def outputs(bits: int) -> int:
            return -(-self.rank * bits // 8)

        decoder = width * outputs(self.weight_bits) + classes * outputs(self.word_bits) + 8 * self.rank
        expert = self.axes * (outputs(self.axis_bits) + 8) + 4 if self.axes else 0
        points = self.prototypes * width * self.prototype_bits // 8
        prototypes = _PROTOTYPE_HEADER_BYTES + 8 * (width + classes) + points if points else 0
        return _HEADER_BYTES + decoder + classes * (expert + 4) + prototypes  # each class has a prior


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
    return forms + (_with_prototypes(room, whole, classes, width) if whole.prototypes else [])


def _with_prototypes(room: int, whole: Form, classes: int, width: int) -> list[Form]:
    """Give a form that spends most of the room on prototypes, unless they would be too few."""
    plain = replace(whole, axes=0, prototypes=0)
    form = next(iter(forms_within(int(_DECODER_SHARE * room), plain, classes, width)), replace(plain, rank=1))
    form = replace(form, prototype_bits=whole.prototype_bits)
    spare = room - replace(form, prototypes=1).size(classes, width)
    count = min(1 + spare // (width * form.prototype_bits // 8), whole.prototypes)
    return [replace(form, prototypes=count)] if count >= _LEAST_PROTOTYPES * classes else []
