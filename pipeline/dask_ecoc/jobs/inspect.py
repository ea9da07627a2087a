"""Say what a model or an input holds."""

from typing import Any

from dask_ecoc.dataset.census import check_labels, describe_counts
from dask_ecoc.dataset.data import count_rows, style_of
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.model import folder
from dask_ecoc.model.store_state import resolve
from dask_ecoc.readers.formats import has_known_suffix
from dask_ecoc.readers.sources import is_web, require_http_extra, without_query
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage import files


def is_model(path: str) -> bool:
    """Whether a path is a model or a store. A web server may answer any address, so there the name must allow it."""
    require_http_extra(path)
    if is_web(path) and (without_query(path) != path or has_known_suffix(path)):
        return False
    filesystem, resolved = files.locate(resolve(files.absolute(path)))
    return bool(filesystem.isfile(f"{resolved}/{folder.DESCRIPTION}"))


def describe_model(url: str, description: dict[str, Any]) -> dict[str, Any]:
    """Describe a saved model. Its arrays are read, so that a damaged one is noticed."""
    featuriser = folder.read_parts(url, description).featuriser
    chosen = (
        {"text_features": str(featuriser.style)} if isinstance(featuriser, SparseFeaturiser) and featuriser.text else {}
    )
    parts = [entry["kind"] for entry in description["parts"]]
    stored = {
        "format_version": description["format_version"],
        "bytes": folder.size_in_bytes(description),
        "parts": parts,
    }
    return {"kind": "model", **description["facts"], **chosen, **stored, "run": folder.read_run(url)}


def describe_input(runner: Runner, rows: Parsed) -> dict[str, Any]:
    style = runner.result(style_of(runner, rows))
    counts = runner.result(count_rows(runner, rows, style))
    counted = runner.result(runner.submit(describe_counts, counts, rows.layout))
    for warning in runner.result(runner.submit(check_labels, counts)):
        runner.note(warning)
    read = {
        "formats": rows.formats,
        "columns": rows.columns,
        "integer_labels": rows.integer_labels,
        "skipped_rows": rows.skipped,
        "missing_numbers": rows.missing,
    }
    counted |= {"text_features": str(style)} if rows.layout.text else {}
    return {"kind": "input", "rows": rows.rows, **counted, "layout": str(rows.layout), **read}
