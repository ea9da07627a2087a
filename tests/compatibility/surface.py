"""List the public surface of the installed release: `python -m tests.compatibility.surface`.

A listing maps each name to facts about it, in short strings. A later release may add names and facts, but must keep
every one that a release has had.
"""

import inspect
import json
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from enum import Enum
from pathlib import Path

import dask_ecoc
import dask_ecoc.bounds
import dask_ecoc.learners
from tests.compatibility.inputs import write_inputs
from tests.compatibility.outputs import json_outputs

LISTINGS = Path(__file__).with_name("listings")
MODULES = [dask_ecoc, dask_ecoc.bounds, dask_ecoc.learners]

_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "list", dict: "object"}


def python_names():
    """The exported names and their methods, each with its arguments."""
    listing = {}
    for module in MODULES:
        for name in module.__all__:
            value, full_name = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                listing[full_name] = _class_facts(value)
                methods = [each for each in _attributes(value) if callable(getattr(value, each))]
                listing |= {f"{full_name}.{each}": _arguments(getattr(value, each)) for each in methods}
            else:
                listing[full_name] = _arguments(value)
    return listing


def _attributes(kind):
    """Without those of scikit-learn, which change with its version."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("dask_ecoc")]
    names = {name for base in ours for name in vars(base)}
    return sorted(name for name in names if not name.startswith("_") and not name.endswith("_request"))


def _class_facts(kind):
    facts = [f"has {name}" for name in _attributes(kind)]
    if issubclass(kind, Exception):
        return facts + [f"is a {base.__name__}" for base in kind.__mro__[1:]]
    if issubclass(kind, Enum):
        return [f"{member.name} is {member.value!r}" for member in kind]
    if kind is dask_ecoc.Model:  # only `load` makes one
        return facts
    return facts + _arguments(kind)


def _arguments(function):
    facts = []
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            facts.append(f"{each.name} at position {position}")
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            facts.append(f"{each.name} by name")
        if each.default is not each.empty:
            facts.append(f"{each.name} defaults to {each.default!r}")
    return facts


def commands(shell):
    """The flags of each command and their choices, as its help shows them."""
    page = shell("--help")
    names = re.findall(r"^  (\w+) ", page.partition("Commands:")[2], re.MULTILINE)
    return {"ecoc": _flags(page)} | {f"ecoc {name}": _flags(shell(f"{name} --help")) for name in names}


def _flags(page):
    facts = []
    for spellings, choices in re.findall(r"^  (-[-\w]+(?:(?:, | / )-[-\w]+)*)(?: \[(\S+)\])?", page, re.MULTILINE):
        flags = re.split(", | / ", spellings)
        facts += flags + [f"{flags[-1]} {choice}" for choice in choices.split("|") if choice]
    return facts


def json_keys(shell, cluster):
    """The keys of each JSON output, at any depth, with the types of their values."""
    return {name: sorted(set(_keys(output))) for name, output in json_outputs(shell, cluster).items()}


def _keys(value, path=""):
    if path:
        yield path if value is None else f"{path}: {_JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(item, f"{path}.{key}".removeprefix("."))
    elif isinstance(value, list) and not path.endswith("notes"):  # which notes there are may change
        for item in value:
            yield from _keys(item, f"{path}[]")


def _shell(line, exit_code=0):
    done = subprocess.run([sys.executable, "-m", "dask_ecoc", *line.split()], stdout=subprocess.PIPE, text=True)
    assert done.returncode == exit_code, line
    return done.stdout


def main():
    folder = LISTINGS / dask_ecoc.__version__.partition("+")[0]
    if folder.exists():
        sys.exit(f"{folder} exists, and a release's listings are never made again")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs(Path(scratch))
        listings = {"python": python_names(), "commands": commands(_shell), "json": json_keys(_shell, "--workers 1")}
    folder.mkdir(parents=True)
    for kind, listing in listings.items():
        lines = [f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in listing.items()]
        (folder / f"{kind}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
