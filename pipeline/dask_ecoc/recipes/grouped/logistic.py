"""Train all columns of a segment together for rows with several labels, by a logistic loss on each of its words.

A word's score, plus its bias, is the log odds that the row has a label of that word's group. Under a softmax a row's
labels would compete, and a row without any would teach nothing. The weights are laid out as in `softmax.py`.
"""

import numpy as np

from dask_ecoc.codes.hadamard import Plan, add_words, score_words
from dask_ecoc.kernels.arrays import Array, Csr, Scalar
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.learners.linear import adagrad_step, row_outputs

_BIAS_RATE = np.float32(0.01)
_MOST_ODDS = np.float32(20)


def starting_biases(rows_by_word: Array, rows: int) -> Array:
    """Give each word the log odds of its share of the rows."""
    shares = (rows_by_word + 0.5) / (rows + 1)
    return np.asarray(np.log(shares / np.maximum(1 - shares, 0.01)), np.float32)


@leaf_kernel
def _to_probabilities(z: Array, biases: Array, offsets: Array) -> None:
    """Replace words' scores by their probabilities. exp(t) is taken as (1 + t/256)^256, which vectorises."""
    one = np.float32(1)
    for word in range(len(z)):
        against = one - min(max(z[word] + biases[word] + offsets[word], -_MOST_ODDS), _MOST_ODDS) / np.float32(256)
        for _ in range(8):
            against *= against
        z[word] = one / (one + against)


@kernel
def logistic_pass(
    rows: Csr,
    targets: tuple[Array, Array],
    importance: Array,
    plan: Plan,
    offsets: Array,
    state: tuple[Array, Array, Array],
    rate: Scalar,
) -> None:
    """One AdaGrad pass. `targets` are offsets and messages, of each row's true words, which may repeat.

    `state` is the weights, their history, and the words' biases.
    """
    starts, features, values = rows
    target_starts, messages = targets
    weights, history, biases = state
    outputs = np.empty(weights.shape[1], np.float32)
    errors = np.empty(len(offsets), np.float32)
    scale = np.float32(1 / len(plan.buckets))
    for row in range(len(importance)):
        row_features = features[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        row_outputs(row_features, row_values, weights, outputs)
        score_words(plan, outputs, errors)
        _to_probabilities(errors, biases, offsets)
        for message in messages[target_starts[row] : target_starts[row + 1]]:
            errors[message] -= errors[message] > 0
        bias_step = min(_BIAS_RATE * importance[row], np.float32(1))
        for word in range(len(errors)):
            biases[word] -= bias_step * errors[word]
            errors[word] *= importance[row]
        outputs[:] = 0
        for block in range(len(plan.block_signs)):
            add_words(plan, block, errors[block * plan.size : (block + 1) * plan.size], outputs)
        adagrad_step(row_features, row_values, outputs, scale, rate * scale, weights, history)
