"""The computable bounds of McVay 2020 and Kaban 2018. Each result says how far it can be trusted: see `Bound`."""

from dask_ecoc.bounds.compressed_svm import (
    compressed_svm_error,
    compressed_weight_norm,
    gaussian_width,
    hard_svm_sensitivity,
    separable_dimension,
    separable_isometry,
    soft_svm_sensitivity,
)
from dask_ecoc.bounds.compressive import compressive_error, margin_dimension, width_dimension, width_error
from dask_ecoc.bounds.data_space import adaptive_error, data_space_error, margin_distribution_error, weighted_vote_error
from dask_ecoc.bounds.decoding import hard_decoding_error, held_out_error, sign_complexity, soft_decoding_error
from dask_ecoc.bounds.fisher import fisher_error, gaussian_error
from dask_ecoc.bounds.fisher_ensemble import (
    ensemble_condition,
    ensemble_error,
    ensemble_size,
    member_tail,
    student_tail,
)
from dask_ecoc.bounds.flips import flip_probability, flip_share, flip_slope, margin_cosines
from dask_ecoc.bounds.isometry import isometry_exact, isometry_from_coherence, isometry_gaussian, isometry_sampled
from dask_ecoc.bounds.result import Bound, Kind
from dask_ecoc.bounds.svm import affine_complexity, affine_risk, hard_svm_error, rademacher_gap, vc_gap
from dask_ecoc.bounds.wishart import effective_dimension, wishart_eigenvalues

__all__ = [
    "Bound",
    "Kind",
    "adaptive_error",
    "affine_complexity",
    "affine_risk",
    "compressed_svm_error",
    "compressed_weight_norm",
    "compressive_error",
    "data_space_error",
    "effective_dimension",
    "ensemble_condition",
    "ensemble_error",
    "ensemble_size",
    "fisher_error",
    "flip_probability",
    "flip_share",
    "flip_slope",
    "gaussian_error",
    "gaussian_width",
    "hard_decoding_error",
    "hard_svm_error",
    "hard_svm_sensitivity",
    "held_out_error",
    "isometry_exact",
    "isometry_from_coherence",
    "isometry_gaussian",
    "isometry_sampled",
    "margin_cosines",
    "margin_dimension",
    "margin_distribution_error",
    "member_tail",
    "rademacher_gap",
    "separable_dimension",
    "separable_isometry",
    "sign_complexity",
    "soft_decoding_error",
    "soft_svm_sensitivity",
    "student_tail",
    "vc_gap",
    "weighted_vote_error",
    "width_dimension",
    "width_error",
    "wishart_eigenvalues",
]
