"""Kernels that split LIBSVM and Vowpal Wabbit lines into features.

`text` is UTF-8 bytes that end in a newline, which stops every inner loop. Features go into `indices` and `values`
one line after another. `lines` has a row for each line, with the fields named below. What precedes the features is
only located here: it is short and irregular, so Python reads it.
"""

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import leaf_kernel
from dask_ecoc.readers.hashing import FNV_START, extend_hash, named_index
from dask_ecoc.readers.limits import MAX_INDEX

START, HEAD_END, FEATURES_END, FAULT, FAULT_AT = range(5)
LINE_FIELDS = 5
FINE, NOT_A_PAIR, NO_VALUE, NOT_A_NUMBER, OUT_OF_RANGE, LARGE_INDEX, NO_BAR = range(7)

_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _COLON, _BAR = b"\n #+-.09:|"
_TAB, _RETURN, _LETTER_E, _LOWER_CASE = b"\t\re\x20"
_QID = np.frombuffer(b"qid:", np.uint8)
_NAN = np.frombuffer(b"nan", np.uint8)
_NA = np.frombuffer(b"na", np.uint8)
_NOT_APPLICABLE = np.frombuffer(b"n/a", np.uint8)
_NULL = np.frombuffer(b"null", np.uint8)
_DIGITS = np.frombuffer(b"0123456789", np.uint8)
_NAN_BITS = np.float32("nan").view(np.uint32)
_INF = np.frombuffer(b"inf", np.uint8)
_INFINITY = np.frombuffer(b"infinity", np.uint8)
_FLOAT32_LIMIT = 3.4028235677973366e38  # the least number that rounds to infinity
_FULL_MANTISSA = 10**17
_MAX_EXPONENT = 100
_POWERS_OF_TEN = 10.0 ** np.arange(-_MAX_EXPONENT, _MAX_EXPONENT + 1)
_LARGEST_INDEX = np.uint64(MAX_INDEX)


@leaf_kernel
def _is_blank(byte: int) -> bool:
    return byte == _SPACE or (_TAB <= byte <= _RETURN and byte != _NEWLINE)


@leaf_kernel
def _ends_token(byte: int, mark: int) -> bool:
    """Whether a byte ends a token. `mark` is the format's special character: a comment sign or a bar."""
    return (byte == mark) | (byte == _NEWLINE) | _is_blank(byte)


@leaf_kernel
def _skip_blanks(text: Array, at: int) -> int:
    while _is_blank(text[at]):
        at += 1
    return at


@leaf_kernel
def _find(text: Array, at: int, byte: int) -> int:
    """The next `byte`, or the end of the line."""
    while text[at] != byte and text[at] != _NEWLINE:
        at += 1
    return at


@leaf_kernel
def _name_end(text: Array, at: int, mark: int) -> int:
    while text[at] != _COLON and not _ends_token(text[at], mark):
        at += 1
    return at


@leaf_kernel
def _spells(text: Array, start: int, stop: int, word: Array) -> bool:
    """Whether a span is this word, in either case."""
    at = start
    while at < stop and at - start < len(word) and text[at] | _LOWER_CASE == word[at - start]:
        at += 1
    return at == stop and at - start == len(word)


@leaf_kernel
def _integer(text: Array, at: int) -> tuple[np.uint64, bool, int]:
    """Digits as (their number modulo 2^64, whether it is above the index limit, where they end)."""
    number = np.uint64(0)
    large = False
    while _ZERO <= text[at] <= _NINE:
        number = number * np.uint64(10) + np.uint64(text[at] - _ZERO)
        large |= bool(number > _LARGEST_INDEX)
        at += 1
    return number, large, at


@leaf_kernel
def _number(text: Array, at: int, mark: int) -> tuple[float, int, int]:
    """A decimal number that fills the rest of its token, as (value, fault, where it ends)."""
    if _ends_token(text[at], mark):
        return 0.0, NO_VALUE, at
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += text[at] == _MINUS or text[at] == _PLUS
    mantissa = exponent = digits = fraction = 0
    while True:
        if _ZERO <= text[at] <= _NINE:
            if mantissa < _FULL_MANTISSA:
                mantissa = mantissa * 10 + (text[at] - _ZERO)
                exponent -= fraction
            else:
                exponent += 1 - fraction
            digits += 1
        elif text[at] == _POINT and not fraction:
            fraction = 1
        else:
            break
        at += 1
    if text[at] | _LOWER_CASE == _LETTER_E:
        direction = -1 if text[at + 1] == _MINUS else 1
        first = at + 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        power, large, at = _integer(text, first)
        exponent += direction * (MAX_INDEX if large else int(np.int64(power)))
        digits *= at > first
    if not digits or not _ends_token(text[at], mark):
        return 0.0, NOT_A_NUMBER, at
    value = mantissa * _POWERS_OF_TEN[min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT) + _MAX_EXPONENT]
    return sign * value, OUT_OF_RANGE if value >= _FLOAT32_LIMIT else FINE, at


@leaf_kernel
def _spells_nan(text: Array, start: int, stop: int) -> bool:
    return text[stop] != _COLON and _spells(text, start + (text[start] == _MINUS), stop, _NAN)


@leaf_kernel
def _spells_missing(text: Array, start: int, stop: int) -> bool:
    is_word = _spells(text, start, stop, _NA) or _spells(text, start, stop, _NOT_APPLICABLE)
    return _spells_nan(text, start, stop) or (text[stop] != _COLON and (is_word or _spells(text, start, stop, _NULL)))


@leaf_kernel
def _set_missing(values: Array, place: int) -> None:
    """Write NaN by its bits, because a kernel may assume that no float is NaN."""
    values.view(np.uint32)[place] = _NAN_BITS


@leaf_kernel
def _libsvm_head_end(text: Array, at: int) -> int:
    """The start of the first token that has a colon, or else of the comment, or the end of the line."""
    while True:
        token = _skip_blanks(text, at)
        at = _name_end(text, token, _HASH)
        if text[at] == _COLON or at == token:
            return token


@leaf_kernel
def scan_libsvm(text: Array, hash_large: bool, lines: Array, indices: Array, values: Array) -> None:
    at = count = 0
    for line in lines:
        line[START] = at
        line[HEAD_END] = at = _libsvm_head_end(text, at)
        fault = FINE
        while fault == FINE and text[at] != _NEWLINE and text[at] != _HASH:
            line[FAULT_AT] = token = at
            index, large, at = _integer(text, token)
            if at == token or text[at] != _COLON:
                at = _name_end(text, token, _HASH)
                if text[at] == _COLON and _spells(text, token, at + 1, _QID):
                    at = _integer(text, at + 1)[2]
                    fault = FINE if _ends_token(text[at], _HASH) else NOT_A_PAIR
                else:
                    fault = NOT_A_PAIR
            elif large and not hash_large:
                fault = LARGE_INDEX
            else:
                start = at + 1
                value, fault, at = _number(text, start, _HASH)
                values[count] = value
                if fault == NOT_A_NUMBER:
                    at = _name_end(text, start, _HASH)
                    if _spells_missing(text, start, at):
                        _set_missing(values, count)
                        fault = FINE
                if fault == FINE:
                    indices[count] = named_index(index) if large else np.int64(index)
                    count += 1
            at = _skip_blanks(text, at)
        line[FAULT], line[FEATURES_END] = fault, count
        at = _find(text, at, _NEWLINE) + 1


@leaf_kernel
def _is_word(text: Array, start: int, stop: int) -> bool:
    """Whether a value is a category such as `red`, and not a number that went wrong."""
    if text[stop] == _COLON or _ZERO <= text[start] <= _NINE or _PLUS <= text[start] <= _POINT:
        return False
    return not (_spells(text, start, stop, _INF) or _spells(text, start, stop, _INFINITY))


@leaf_kernel
def _anonymous_index(position: int, namespace: np.uint64, named: bool) -> np.int64:
    """The index of a feature without a name. It is that of the feature whose name is its position."""
    if not named:
        return np.int64(position)
    power = 1
    while power * 10 <= position:
        power *= 10
    while power:
        digit = position // power % 10
        namespace = extend_hash(namespace, _DIGITS, digit, digit + 1)
        power //= 10
    return named_index(namespace)


@leaf_kernel
def scan_vw(text: Array, lines: Array, indices: Array, values: Array) -> bool:
    """Returns whether some namespace was a number, which usually means that a space is missing after a bar."""
    at = count = 0
    numeric_namespace = False
    for line in lines:
        line[START] = line[FAULT_AT] = at
        line[HEAD_END] = at = _find(text, at, _BAR)
        fault = FINE if text[at] == _BAR else NO_BAR
        namespace = FNV_START
        named = False
        scale = 1.0
        anonymous = 0  # features without names since the last bar
        while fault == FINE and text[at] != _NEWLINE:
            line[FAULT_AT] = token = at
            if text[token] == _BAR:
                at = _name_end(text, token + 1, _BAR)
                named = at > token + 1
                scale = 1.0
                anonymous = 0
                numeric_namespace |= named and _integer(text, token + 1)[2] == at
                namespace = extend_hash(extend_hash(FNV_START, text, token + 1, at), text, token, token + 1)
                if text[at] == _COLON:
                    scale, fault, at = _number(text, at + 1, _BAR)
            else:
                index, large, digits_end = _integer(text, token)
                name_end = at = _name_end(text, digits_end, _BAR)
                value = 1.0
                missing = False
                if text[at] == _COLON:
                    value, fault, at = _number(text, name_end + 1, _BAR)
                    if fault == NOT_A_NUMBER:
                        at = _name_end(text, name_end + 1, _BAR)
                        missing = _spells_nan(text, name_end + 1, at)
                        if missing:
                            fault = FINE
                        elif name_end > token and _is_word(text, name_end + 1, at):
                            value = 1.0
                            fault = FINE
                            name_end = at
                if fault == FINE and abs(value * scale) >= _FLOAT32_LIMIT:
                    fault = OUT_OF_RANGE
                if fault == FINE:
                    if name_end == token:
                        indices[count] = _anonymous_index(anonymous, namespace, named)
                        anonymous += 1
                    elif named or large or name_end != digits_end:
                        indices[count] = named_index(extend_hash(namespace, text, token, name_end))
                    else:
                        indices[count] = np.int64(index)
                    values[count] = value * scale
                    if missing:
                        _set_missing(values, count)
                    count += 1
            at = _skip_blanks(text, at)
        line[FAULT], line[FEATURES_END] = fault, count
        at = _find(text, at, _NEWLINE) + 1
    return numeric_namespace
