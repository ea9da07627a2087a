"""Parse an input, and check that its files agree with each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dask_ecoc.dataset.parse import ParsedBlock, RowFile, parse_block, plan_source
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.readers.listing import Source
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import ReadOptions


@dataclass(frozen=True)
class Parsed:
    """An input's rows, in order, in the work folder."""

    parts: list[RowFile]
    integer_labels: bool = False
    columns: dict[str, list[str]] = field(default_factory=dict)  # the feature columns, as fields of ReadOptions
    formats: list[str] = field(default_factory=list)
    skipped: int = 0

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def layout(self) -> Layout:
        return self.parts[0].layout

    def with_columns(self, options: ReadOptions) -> ReadOptions:
        """The options, naming the feature columns that were found here, so that other files are read alike."""
        return options.model_copy(update={name: tuple(names) for name, names in self.columns.items()})


def parse(runner: Runner, sources: Sequence[Source], options: ReadOptions, *, labelled: bool = True) -> Parsed:
    """Labelled input must have rows. Warnings and skipped rows go to the runner's notes."""
    plans = runner.result([runner.submit(plan_source, source, options) for source in sources])
    blocks = [block for plan in plans for block in plan]
    results: list[ParsedBlock] = runner.result([runner.submit(parse_block, each, options, labelled) for each in blocks])
    reports = [result.report for result in results]
    for warning in [warning for report in reports for warning in report.warnings][:10]:
        runner.note(warning)
    if skipped := sum(report.skipped for report in reports):
        examples = [example for report in reports for example in report.skipped_examples][:10]
        runner.note("\n  ".join([f"skipped {skipped:,} bad row{'s, among them' * (skipped > 1)}:", *examples]))
    filled = [(block.source.name, result) for block, result in zip(blocks, results) if result.parts]
    if not filled:
        if labelled:
            raise InputError(f"{sources[0].name}{' and the other files' * (len(sources) > 1)}: no rows")
        return Parsed([], skipped=skipped)
    columns = next((result.report.columns for _, result in filled if result.report.columns), {})
    for name, result in filled:
        _check_alike(name, result, filled[0][0], filled[0][1].parts[0].layout, columns)
    integers = all(result.report.integer_labels for _, result in filled)
    formats = sorted({result.report.format for _, result in filled})
    return Parsed([part for _, result in filled for part in result.parts], integers, columns, formats, skipped)


def _check_alike(name: str, result: ParsedBlock, first: str, layout: Layout, columns: dict[str, list[str]]) -> None:
    for part in result.parts:
        if part.layout != layout:
            raise InputError(f"{name} has rows with {part.layout}, but {first} has rows with {layout}")
    if result.report.columns and column_names(result.report.columns) != column_names(columns):
        raise InputError(
            f"{name} has other feature columns than {first}, or has them in another order; "
            "name them with --text-columns, --categorical-columns and --numeric-columns"
        )


def column_names(columns: dict[str, list[str]]) -> list[list[str]]:
    return [[name.casefold() for name in names] for _, names in sorted(columns.items())]
