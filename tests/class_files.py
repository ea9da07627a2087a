"""A class file for the generated catalogue: families of eight classes, under departments of 32."""

from tests.catalogue import class_words


def write_class_file(path, classes):
    lines = {}
    for number in range(classes):
        name, family = class_words(number)
        lines[f"d{number // 32}"] = "\t"
        lines[f"f{number // 8}"] = f"d{number // 32}\t{family}"
        lines[f"c{number:05d}"] = f"f{number // 8}\t{name}"
    path.write_text("label\tparent\tname\n" + "".join(f"{label}\t{rest}\n" for label, rest in lines.items()))
    return path
