"""The labels that one cell of text holds: between separators, or as a list that a program has printed."""

import ast
import re
import warnings

from dask_ecoc.readers.faults import BadRowError, shown

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NULL = r"(?:null|None|nan)\b"
_ITEM = re.compile(rf"(?:np\.\w+\()?({_QUOTED}|-?\d+(?![\w.]))\)?|{_NULL}")  # NumPy prints np.int64(3)
_PRINTED = re.compile(rf"(?:c\(|[\[({{])\s*(?:(?:{_ITEM.pattern})(?:\s*,\s*|\s+|(?=[\])}}])))*[\])}}]")
_ENCLOSED = re.compile(r"[\[{]([^\[\]{}]*)[\]}]")
_USUAL_SEPARATOR = re.compile(r"[,;|\n]")


def labels_in(cell: str, separator: str | None) -> list[str]:
    """Split a cell. It needs no separator if it holds one label, or a list as Python, NumPy, R or JSON writes one."""
    trimmed = cell.strip()
    if trimmed in ("set()", "character(0)"):
        return []
    if _PRINTED.fullmatch(trimmed) and not re.fullmatch(r"c?\((-?\d+|None)\)", trimmed):
        return [_unquoted(item) for item in _ITEM.findall(trimmed) if item]
    if re.match(r"""\[?\s*\{\s*(['"])\w+\1\s*:""", trimmed):
        raise BadRowError(f"{shown(trimmed)} holds objects; give a list of their names alone")
    if separator is None:
        if found := _USUAL_SEPARATOR.search(trimmed):
            raise BadRowError(
                f"{shown(trimmed)} may be one label or several; give --label-separator {shown(found[0])} to split it, "
                "or a separator that no label has to keep it whole"
            )
        return [trimmed] if trimmed else []
    if enclosed := _ENCLOSED.fullmatch(trimmed):  # as SQL databases and Spark print a list
        return [_bare(each.strip()) for each in enclosed[1].split(separator) if each.strip()]
    pieces = trimmed.split(None if separator == " " else separator)
    return [each.strip() for each in pieces if each.strip()]


def _bare(item: str) -> str:
    return _unquoted(item) if re.fullmatch(_QUOTED, item) else item


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    if "\\" not in item:
        return item[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            text: str = ast.literal_eval(item.replace("\\/", "/"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON writes an emoji as two escapes
    except (SyntaxError, ValueError):
        raise BadRowError(f"the label {shown(item)} has a broken escape") from None
