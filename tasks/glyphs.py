"""The glyphs set: every unified Han character, drawn in 20 training fonts and in 2 test fonts of other families."""

from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FONT_FOLDER = Path("/usr/share/fonts")
FONT_PACKAGES = (
    "fonts-noto-cjk fonts-noto-cjk-extra fonts-lxgw-wenkai fonts-hanazono fonts-babelstone-han fonts-wqy-zenhei "
    "fonts-wqy-microhei fonts-cns11643-kai"
)
SANS_WEIGHTS = ("Thin", "Light", "DemiLight", "Regular", "Medium", "Bold", "Black")
SERIF_WEIGHTS = ("ExtraLight", "Light", "Regular", "Medium", "SemiBold", "Bold", "Black")
TRAINING_FONTS = (
    [f"NotoSansCJK-{weight}.ttc" for weight in SANS_WEIGHTS]
    + [f"NotoSerifCJK-{weight}.ttc" for weight in SERIF_WEIGHTS]
    + [f"LXGWWenKai-{weight}.ttf" for weight in ("Light", "Regular", "Bold")]
    + ["HanaMinA.ttf", "BabelStoneHan.ttf", "wqy-zenhei.ttc"]
)
TEST_FONTS = ["TW-Kai-98_1.ttf", "wqy-microhei.ttc"]
FIRST_CHARACTER, CLASSES = 0x4E00, 20_902
FONT_SIZE, CANVAS, SIDE, BLUR = 48, 72, 32, 0.8


def write_glyphs(folder: Path) -> tuple[Path, Path]:
    """Fill `glyphs.train` and `glyphs.test` with one Parquet file for each font that has none yet."""
    train, test = folder / "glyphs.train", folder / "glyphs.test"
    for side, fonts in ((train, TRAINING_FONTS), (test, TEST_FONTS)):
        side.mkdir(parents=True, exist_ok=True)
        for font in fonts:
            path = (side / font).with_suffix(".parquet")
            if not path.exists():
                unfinished = folder / f".{path.name}"
                pq.write_table(_draw_font(font), unfinished)
                unfinished.replace(path)
    return train, test


def _draw_font(file_name: str) -> pa.Table:
    path = next(FONT_FOLDER.rglob(file_name), None)
    if path is None:
        raise click.ClickException(f"the font {file_name} is missing: apt-get install {FONT_PACKAGES}")
    font = ImageFont.truetype(path, FONT_SIZE)
    characters = [chr(FIRST_CHARACTER + number) for number in range(CLASSES)]
    rows = np.stack([_draw(character, font) for character in characters])
    return pa.table({"label": characters, "features": pa.FixedSizeListArray.from_arrays(rows.ravel(), SIDE**2)})


def _draw(character: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    """Pixels of unit length, with the ink stretched to fill the square. A blank glyph stays zero."""
    canvas = Image.new("L", (CANVAS, CANVAS))
    ImageDraw.Draw(canvas).text((CANVAS // 2, CANVAS // 2), character, font=font, fill=255, anchor="mm")
    square = canvas.crop(canvas.getbbox()).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    row = np.array(square.filter(ImageFilter.GaussianBlur(BLUR)), dtype=np.float32).reshape(-1)
    return row / (float(np.linalg.norm(row)) or 1.0)
