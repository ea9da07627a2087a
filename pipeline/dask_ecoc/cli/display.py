"""Results as text for people."""

import json
from typing import Any

import click

WILD_NUMBERS = "numbers far outside the range of the training rows were clipped, or taken as missing"


def show_json(result: Any) -> None:
    click.echo(json.dumps(result, indent=1))


def show_metrics(metrics: dict[str, Any], *, tables: bool = False) -> None:
    accuracy = "  ".join(f"top-{k} {metrics[f'top{k}']:.2%}" for k in (1, 5, 10))
    click.echo(f"{metrics['rows']:,} rows: {accuracy}  macro top-1 {metrics['macro_top1']:.2%}")
    click.echo(f"calibration error {metrics['calibration_error']:.3f}")
    if rowless := metrics.get("without_rows"):
        shares = f"top-1 {rowless['top1']:.2%}  top-10 {rowless['top10']:.2%}"
        click.echo(f"{rowless['rows']:,} rows of classes without training rows: {shares}")
    if levels := metrics.get("by_level"):
        click.echo(
            "top-1 by level of the taxonomy: " + "  ".join(f"{each['level']}: {each['top1']:.2%}" for each in levels)
        )
    if metrics["unseen_label_rows"]:
        click.echo(f"{metrics['unseen_label_rows']:,} rows have a label that training lacked; they count as misses")
    if metrics["unseen_features"]:
        click.echo(f"{metrics['unseen_features']:,} feature values were ignored, because training lacked the feature")
    if metrics.get("wild_numbers"):  # an older record has no such count
        click.echo(f"{metrics['wild_numbers']:,} {WILD_NUMBERS}")
    if tables:
        click.echo("\nmin probability  answered  accuracy")
        for row in metrics["coverage"][::2]:
            click.echo(f"{row['min_probability']:15.1f}  {row['coverage']:8.1%}  {row['accuracy']:8.1%}")
        click.echo("\ntraining rows of the class       rows   top-1  top-10")
        for row in metrics["by_frequency"]:
            band = f"{row['least_rows']:,} to {row['most_rows']:,}"
            click.echo(f"{band:>26}  {row['rows']:9,}  {row['top1']:6.1%}  {row['top10']:6.1%}")


def show_bounds(bounds: list[dict[str, Any]]) -> None:
    from dask_ecoc.bounds import Bound

    low, high, *decoding = (Bound(**each) for each in bounds)
    click.echo(f"\ntop-1 error: from {low.value:.2%} to {high.value:.2%}, with confidence {high.confidence:.0%}")
    click.echo(f"This exact interval is the one to read. Assumes {high.assumes}.")
    none = "No decoding bound applies: they need plain decoding of linear columns, without zeros."
    for each in [*map(str, decoding)] or [none]:
        click.echo(each)


def show_facts(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        if text := _text(value):
            click.echo(f"{name.replace('_', ' ')}: {text}")


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name} {_text(item)}" for name, item in value.items() if _text(item))
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if value == int(value) else f"{value:.4g}"
    return "" if value is None else str(value)
