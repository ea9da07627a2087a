"""Fill the page from a model's facts, the record of its training run, and its metrics on some rows."""

import re
from importlib import resources
from typing import Any

import jinja2

from dask_ecoc.jobs.report import charts
from dask_ecoc.jobs.report.charts import Chart, Series, count_axis, named_axis, percent_axis
from dask_ecoc.settings.limits import AT_K
from dask_ecoc.storage import files

_MOST_DOTS = 4096
_HEAD = re.compile(rb"\s*<!DOCTYPE html>.*default-src 'none'.*: model report</title>", re.DOTALL)
_HEAD_BYTES = 4096
_HEADLINES = {
    "top1": "top-1",
    "top5": "top-5",
    "top10": "top-10",
    "macro_top1": "top-1, mean over classes",
    "calibration_error": "calibration error",
}
_LABEL_HEADLINES = {
    "precision_at_1": "precision at 1",
    "precision_at_5": "precision at 5",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "calibration_error": "calibration error",
}


def render(
    name: str,
    facts: dict[str, Any],
    run: dict[str, Any],
    metrics: dict[str, Any] | None,
    source: str,
    change: dict[str, Any] | None = None,
) -> str:
    """Write the page's HTML.

    `source` is 'input', 'test' or 'validation': the rows that `metrics` were measured on. `change` compares a store's
    version with the one before it.
    """
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"count": "{:,.0f}".format, "percent": "{:.1%}".format}
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    drawn = _charts(metrics) if metrics else {}
    headlines = _LABEL_HEADLINES if metrics and "threshold" in metrics else _HEADLINES
    given = {"name": name, "facts": facts, "run": run, "metrics": metrics, "source": source, "change": change}
    return template.render(**given, charts=drawn, frame=charts, headlines=headlines.items(), at_k=AT_K)


def is_report(url: str) -> bool:
    """Whether a file is a page that `render` made."""
    if not files.is_file(url):
        return False
    with files.opened(url) as file:
        return bool(_HEAD.match(file.read(_HEAD_BYTES)))


def _charts(metrics: dict[str, Any]) -> dict[str, Chart | None]:
    accuracy = percent_axis("accuracy")
    top = metrics["top_k"]
    calibration = [(each["probability"], each["accuracy"]) for each in metrics["calibration"]]
    coverage = [(each["coverage"], each["accuracy"]) for each in metrics["coverage"]]
    return {
        "top": Chart(count_axis("k", len(top)), accuracy, [Series("top-k", list(enumerate(top, 1)))]),
        "frequency": _by_frequency(metrics["by_frequency"]),
        "calibration": Chart(
            percent_axis("stated probability of the first " + ("five labels" if "threshold" in metrics else "answer")),
            accuracy,
            [Series("measured", calibration), Series("ideal", [(0, 0), (1, 1)], "guide")],
        ),
        "coverage": Chart(percent_axis("rows answered"), accuracy, [Series("top-1", coverage)]),
        "columns": _by_column(metrics["column_errors"]),
    }


def _by_frequency(bands: list[dict[str, Any]]) -> Chart | None:
    if not bands:
        return None
    names = ["–".join(dict.fromkeys(f"{band[end]:,}" for end in ("least_rows", "most_rows"))) for band in bands]
    series = [Series(f"top-{k}", list(enumerate(band[f"top{k}"] for band in bands))) for k in (1, 10)]
    return Chart(named_axis("training rows of the class", names), percent_axis("accuracy"), series)


def _by_column(errors: list[float | None]) -> Chart | None:
    points = [(column, error) for column, error in enumerate(errors, 1) if error is not None]
    if not points:
        return None
    dots = Series("error", points[:: len(points) // _MOST_DOTS + 1], "dots")
    return Chart(count_axis("column", len(errors)), percent_axis("error", max(each for _, each in points)), [dots])
