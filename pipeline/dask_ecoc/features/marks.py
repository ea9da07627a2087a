"""Keys for what spelling a text in ASCII loses: accents, scripts and symbols. Saved models hold these keys.

- A word that has a letter outside ASCII counts as it is written, so `bơ` is not `bò`.
- In scripts that put no spaces between words, each pair of letters does. `unspaced_keys` serves sentences in them.
- A run of symbols counts, apart by whether a digit comes before it and after it. So `-5`, `1-5` and `a-b` differ.

Case is still lost, and so are invisible characters and the shapes of quotes and dashes.
"""

from dask_ecoc.features.characters import DIGIT, INVISIBLE, MARKED, PLAIN, SPACE, SYMBOL, TYPE_MASK, UNSPACED
from dask_ecoc.features.keys import GRAM, HASH_PRIME, PAIR, WORD, emit_key
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import leaf_kernel

_GRAM_SIZES = (2, 4)  # in letters of such scripts; an ideograph counts as two, and so does any other character
_LETTERS_A_WORD = 4
_LONGEST_RUN = 4  # of symbols; any more are passed over
_WORD_SEED, _PAIR_SEED, _RUN_SEED = 0x3C6EF372FE94F82B, 0x510E527FADE682D1, 0x1F83D9ABFB41BD6B


@leaf_kernel
def _word_keys(letters: Array, forms: Array, keys: Array, count: int, pairs: bool) -> int:
    word = previous = 0
    is_marked = False
    for letter in letters:
        form = forms[letter]
        kind = form & TYPE_MASK
        if kind == INVISIBLE:
            continue
        if kind == UNSPACED and pairs:
            count = emit_key(keys, count, (previous ^ _PAIR_SEED) * HASH_PRIME + form, GRAM)
        previous = form if kind == UNSPACED else 0
        if DIGIT <= kind <= MARKED:
            word = (word ^ form) * HASH_PRIME
            is_marked |= kind == MARKED
        else:
            if is_marked:
                count = emit_key(keys, count, word ^ _WORD_SEED, WORD)
            word = 0
            is_marked = False
    return count


@leaf_kernel
def _symbol_keys(letters: Array, forms: Array, keys: Array, count: int) -> int:
    """A single symbol that touches a letter is most often punctuation, and weighs as a part of a word does."""
    run = length = 0
    before = SPACE
    for place, letter in enumerate(letters):
        form = forms[letter]
        kind = form & TYPE_MASK
        if kind == SYMBOL:
            run = (run ^ form) * HASH_PRIME if length < _LONGEST_RUN else run
            length += 1
        elif kind != INVISIBLE:
            if length:
                stands_alone = kind == SPACE and before == SPACE  # as in `> 5`
                after = forms[letters[min(place + int(stands_alone), len(letters) - 1)]] & TYPE_MASK
                digits = 2 * int(before == DIGIT) + int(after == DIGIT)
                is_punctuation = length == 1 and max(before, kind) >= PLAIN
                count = emit_key(keys, count, (run ^ _RUN_SEED) + digits, GRAM if is_punctuation else WORD)
            run = length = 0
            before = kind
    return count


@leaf_kernel
def mark_keys(letters: Array, forms: Array, keys: Array, count: int, pairs: bool) -> int:
    """Write one row's keys, at most one a character, after the first `count` of `keys`. Gives the new count."""
    return _symbol_keys(letters, forms, keys, _word_keys(letters, forms, keys, count, pairs))


@leaf_kernel
def unspaced_keys(letters: Array, forms: Array, keys: Array, count: int) -> tuple[int, int]:
    """Write the n-grams that have a letter of a script without spaces, at most three a character.

    One ideograph is keyed as a word. The rest tell the order of words, as word pairs do. Gives the new count, and about
    how many words such letters make.
    """
    least, most = _GRAM_SIZES
    length = 0
    for last in range(len(letters)):
        gram = size = 0
        has_letter = False
        for place in range(last, -2, -1):  # the space at the row's end stands before its start too
            form = forms[letters[place]]
            kind = form & TYPE_MASK
            if kind == INVISIBLE and size:
                continue
            size += 1 if kind == UNSPACED else 2
            if size > most or kind == INVISIBLE:
                break
            has_letter |= kind >= UNSPACED
            length += size * (has_letter and place == last)
            gram = (gram ^ gram >> 29 ^ (_PAIR_SEED if kind == SPACE else form)) * HASH_PRIME
            if has_letter and size >= least:
                count = emit_key(keys, count, gram ^ _PAIR_SEED, WORD if place == last else PAIR)
    return count, length // _LETTERS_A_WORD
