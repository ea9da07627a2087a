"""Run an encoder's tokenizer and ONNX graph."""

import os
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from dask_ecoc.errors import InputError, how_to_install
from dask_ecoc.kernels.arrays import Array

POOLED_OUTPUT = "sentence_embedding"  # of a graph that does its own pooling

_BATCH_TOKENS = 1024
_CHARACTERS_A_TOKEN = 100  # a text is cut to so many for each token that is read, before it is tokenized
_ONLY_FATAL = 4  # errors are raised, so the library need not print them too

POOLINGS = {  # each takes texts by tokens by width, and how many tokens were left out before those
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.max(axis=1),
    "mean": lambda states, _: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(axis=1) / np.sqrt(states.shape[1]),
    "weightedmean": lambda states, start: np.average(states, axis=1, weights=start + 1 + np.arange(states.shape[1])),
    "lasttoken": lambda states, _: states[:, -1],
}


def require_extra(*modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise InputError(
            f"an encoder needs {' and '.join(missing)}, here and on every worker: {how_to_install('encoder')}"
        )


class Network:
    """A loaded encoder. Each call uses one core, and threads may share it."""

    def __init__(self, graph: Array, weights: dict[str, Array], tokenizer: Array, most_tokens: int) -> None:
        """The arrays hold the bytes of files. `weights` are those that the graph refers to by name."""
        require_extra("onnxruntime", "tokenizers")
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # in case it was imported before this package
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL
        if weights:
            # Or those that the library cannot take from memory would be sought in the current folder.
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
            contents = list(weights.values())
            options.add_external_initializers_from_files_in_memory(list(weights), contents, list(map(len, contents)))
        self.session = onnxruntime.InferenceSession(graph.tobytes(), options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self.session.get_inputs()]
        outputs = [each.name for each in self.session.get_outputs()]
        self.output = POOLED_OUTPUT if POOLED_OUTPUT in outputs else outputs[0]

        self._tokenizer = _tokenizer(tokenizer.tobytes().decode(), most_tokens)
        self._most_characters = _CHARACTERS_A_TOKEN * most_tokens

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text[: self._most_characters]).ids)

    def batches(self, texts: Sequence[str], singly: bool) -> Iterator[tuple[Array, dict[str, Any]]]:
        """Give the places and the graph's inputs of texts that have equally many tokens, so that none is padded."""
        tokens = [np.array(self.tokens(text), np.int32) for text in texts]
        lengths = np.array([len(each) for each in tokens])
        for length in np.unique(lengths[lengths > 0]).tolist():
            alike = np.flatnonzero(lengths == length)
            step = 1 if singly else max(_BATCH_TOKENS // length, 1)
            for places in np.split(alike, range(step, len(alike), step)):
                ids = np.array([tokens[place] for place in places], np.int64)
                inputs = {
                    "input_ids": ids,
                    "attention_mask": np.ones_like(ids),
                    "token_type_ids": np.zeros_like(ids),
                    "position_ids": np.tile(np.arange(length), (len(ids), 1)),
                }
                yield places, {name: inputs[name] for name in self._inputs if name in inputs}

    def run(self, inputs: dict[str, Any]) -> Array:
        return np.asarray(self.session.run([self.output], inputs)[0], np.float32)


def _tokenizer(description: str, most_tokens: int) -> Any:
    """Load a tokenizer that truncates and does not pad."""
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_str(description)
    if tokenizers.__version__.startswith("0."):  # which transformers requires
        tokenizer.no_padding()
        tokenizer.enable_truncation(most_tokens)
        return tokenizer
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(max_length=most_tokens)
    return tokenizer.compile()
