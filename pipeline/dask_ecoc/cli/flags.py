"""Command-line flags made from the settings classes, so that each name, default and description is written once."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dask_ecoc.settings.checking import Size, checked
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
_Settings = TypeVar("_Settings", bound=BaseModel)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


# An option is under the first title that names it, and under "Options" if none does.
_SECTIONS = {
    "Columns": [name for name in ReadOptions.model_fields if "column" in name],
    "Labels": ["multi_label", "label_separator", "first_label", "classes", "rename", "latest_by_id"],
    "The model": ["encoder", "max_size", "class_balance", "keep_rows", "seed"],
    "File formats": list(ReadOptions.model_fields),
    "Where it runs": [*ClusterSettings.model_fields, "work", "keep_work"],
    "Tuning": ["passes", "rate", "segments", "partitions", "quantise", "clean"],
    "Research methods": list(Settings.model_fields),
}


class Sectioned(click.Command):
    """A command whose help groups its options, with the everyday ones first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_SECTIONS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                title = next((title for title, names in _SECTIONS.items() if option.name in names), "Options")
                sections[title].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def flags(kind: type[BaseModel], without: tuple[str, ...] = ()) -> Decorator:
    """One flag for each described field. Values stay text, for pydantic to check as it does a manifest's."""

    def add(command: Command) -> Command:
        for name, field in reversed(kind.model_fields.items()):
            if field.description and name not in without:
                command = _flag(name, field)(command)
        return command

    return add


def given(kind: type[BaseModel], values: dict[str, Any]) -> dict[str, Any]:
    """The fields of `kind` that the user set."""
    found = {name: values[name] for name in kind.model_fields if values.get(name) not in (None, ())}
    lists = {
        name: [item for each in value for item in each.split(",")]
        for name, value in found.items()
        if isinstance(value, tuple)
    }
    return found | lists


def settings_from(kind: type[_Settings], values: dict[str, Any]) -> _Settings:
    return checked(kind, given(kind, values))


def _flag(name: str, field: FieldInfo) -> Decorator:
    flag = name.replace("_", "-")
    help_ = str(field.description)
    if field.annotation is bool:
        return click.option(
            f"--{flag}/--no-{flag}" if field.default else f"--{flag}", name, is_flag=True, default=None, help=help_
        )
    if get_origin(field.annotation) is tuple:
        return click.option(f"--{flag}", multiple=True, metavar="A,B", help=help_)
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    metavar = f"[{'|'.join(choices)}]" if len(choices) > 1 else "TEXT" if str in kinds else "N"
    if Size in kinds:
        metavar = "SIZE"
    return click.option(
        f"--{flag}", metavar=metavar, help=help_ + f"  [default: {field.default}]" * (field.default is not None)
    )
