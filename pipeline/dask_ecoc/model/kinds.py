"""The table of every kind of part that a model can hold."""

from importlib import import_module
from typing import Any

from dask_ecoc.errors import InputError
from dask_ecoc.parts import Part
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields

# Saved models name their parts by these kinds, so a kind is never renamed or removed.
_PARTS = {
    "classes": "model.classes:Classes",
    "sparse-featuriser": "features.sparse:SparseFeaturiser",
    "dense-featuriser": "features.dense:DenseFeaturiser",
    "linear-scorer": "model.scorer:LinearScorer",
    "compressor": "recipes.compressed.compressor:Compressor",
    "kernel-map": "recipes.whole_data.scorers:KernelMap",
    "affine-scorer": "recipes.whole_data.scorers:AffineScorer",
    "vote-scorer": "recipes.whole_data.scorers:VoteScorer",
    "estimator-scorer": "recipes.whole_data.scorers:EstimatorScorer",
    "word-decoder": "codes.word_decoder:WordDecoder",
    "matrix-decoder": "codes.matrix_decoder:MatrixDecoder",
    "group-decoder": "recipes.grouped.decoder:GroupDecoder",
    "index": "similarity.index:Index",
    "channels": "recipes.grouped.signals:Channels",
    "profiles": "similarity.profiles:Profiles",
    "blend": "model.ranker:Blend",
    "fitted-decoder": "recipes.dense.decoder:FittedDecoder",
    "dense-experts": "recipes.dense.experts:DenseExperts",
    "calibrator": "model.calibrator:Calibrator",
}


def part_type(kind: str, version: int = 1) -> type[Part]:
    if kind in _PARTS:
        module, name = _PARTS[kind].split(":")
        found: type[Part] = getattr(import_module(f"dask_ecoc.{module}"), name)
        if version <= found.version:
            return found
    raise InputError(f"the model's part {kind!r}, version {version}, needs a later dask-ecoc; upgrade it")


def load_part(file: File) -> Any:
    """A part from the work folder."""
    fields = read_fields(file)
    kind = part_type(fields.pop("part"))
    return kind.restore(fields, kind.version)
