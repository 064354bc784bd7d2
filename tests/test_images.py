import base64
import io
import struct
import zlib
from dataclasses import replace
from hashlib import sha256

import cv2
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torch.testing import assert_close

import viz
from viz.images.color_profiles import SRGB

PIXELS = np.asarray(viz.to_pil(viz.resize(viz.sample("coffee"), (48, 72))))
LEVEL = 0.51 / 255


def saved(picture, format, **options):
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, format, **options)
    return file.getvalue()


def tensor(pixels, full=255):
    pixels = np.atleast_3d(pixels)
    return torch.tensor(pixels / full, dtype=torch.float32).permute(2, 0, 1).expand(3, -1, -1)


FORMATS = pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"])


@FORMATS
def test_formats_load_by_content_from_any_source(format, tmp_path):
    path = tmp_path / "фото.txt"
    path.write_bytes(saved(PIXELS, format, **({} if format == "TIFF" else {"quality": 95})))
    with path.open("rb") as file:
        file.read(5)
        for source in (path, str(path), path.read_bytes(), file):
            assert (viz.load_image(source) - tensor(PIXELS)).abs().mean() < 0.02


@FORMATS
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_truncated_files_are_refused(format, share):
    data = saved(PIXELS, format)
    with pytest.raises(viz.ImageError, match=r"truncated|cut short"):
        viz.load_image(data[: int(len(data) * share)])


STORED = {  # how a camera stores an upright picture under each EXIF orientation
    1: lambda a: a, 2: np.fliplr, 3: lambda a: np.rot90(a, 2), 4: np.flipud,
    5: lambda a: a.swapaxes(0, 1), 6: np.rot90, 7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}  # fmt: skip


@pytest.mark.parametrize("orientation", STORED)
def test_orientation_is_applied_once(orientation):
    exif, stored = Image.Exif(), np.ascontiguousarray(STORED[orientation](PIXELS))
    exif[274] = orientation
    deep = stored.astype(np.uint16) * 257
    files = [saved(stored, format, exif=exif) for format in ("PNG", "TIFF")]
    tifffile.imwrite(file := io.BytesIO(), deep, photometric="rgb", extratags=[(274, "H", 1, orientation)])
    for data in [*files, file.getvalue()]:
        assert_close(viz.load_image(data), tensor(PIXELS))
    for format in ("PNG", "TIFF"):
        assert_close(viz.load_image(saved(deep[..., 0], format, exif=exif)), tensor(PIXELS[..., 0]))


def test_an_icc_profile_is_honoured_and_a_broken_one_ignored():
    swapped = SRGB.tobytes().replace(b"rXYZ", b"TEMP").replace(b"bXYZ", b"rXYZ").replace(b"TEMP", b"bXYZ")
    assert_close(viz.load_image(saved(PIXELS, "PNG", icc_profile=swapped)), tensor(PIXELS).flip(0), atol=0.01, rtol=0)
    assert_close(viz.load_image(saved(PIXELS, "PNG", icc_profile=b"nonsense")), tensor(PIXELS))


def test_transparency_lies_over_white():
    alpha = np.random.default_rng(0).integers(0, 256, (48, 72, 1), dtype=np.uint8)
    for colour in (PIXELS, PIXELS[..., :1]):
        expected = tensor(colour) * tensor(alpha) + 1 - tensor(alpha)
        assert_close(viz.load_image(saved(np.dstack([colour, alpha]), "PNG")), expected, atol=LEVEL, rtol=0)
    palette = Image.new("P", (2, 1))
    palette.putpalette([255, 0, 0, 0, 0, 255])
    palette.putpixel((1, 0), 1)
    assert viz.load_image(saved(palette, "GIF", transparency=0))[:, 0].T.tolist() == [[1, 1, 1], [0, 0, 1]]


def test_cmyk_lab_and_animations():
    cyan = viz.load_image(saved(Image.new("CMYK", (8, 8), (255, 0, 0, 51)), "TIFF"))
    assert cyan[:, 0, 0].tolist() == pytest.approx([0, 0.8, 0.8], abs=0.01)
    lab = viz.load_image(saved(Image.fromarray(PIXELS).convert("LAB"), "TIFF"))
    assert (lab - tensor(PIXELS)).abs().mean() < 0.01
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    assert viz.load_image(saved(red, "GIF", save_all=True, append_images=[blue]))[:, 0, 0].tolist() == [1, 0, 0]


RAMP = np.linspace(0, 1, 64 * 64).reshape(64, 64)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ((RAMP * 40000).round().astype(np.uint16), RAMP * 40000 / 65535),
        ((RAMP * 4095).round().astype(np.uint16), RAMP),
        ((30000 + RAMP * 900).round().astype(np.uint16), RAMP),
        (np.full((8, 8), 13107, np.uint16), np.full((8, 8), 0.2)),
        ((RAMP * 0.6).astype(np.float32), RAMP * 0.6),
        ((RAMP * 3000 - 1000).astype(np.float32), RAMP),
        ((RAMP * 3000 - 1000).round().astype(np.int16), RAMP),
        (np.where(RAMP < 0.001, np.nan, RAMP).astype(np.float32), RAMP),
    ],
)
def test_deep_grey_is_stretched_only_where_it_would_be_invisible(stored, expected):
    tifffile.imwrite(file := io.BytesIO(), stored)
    assert_close(viz.load_image(file), tensor(expected, 1), atol=0.004, rtol=0)


def test_a_hot_pixel_does_not_spoil_the_window():
    stored = (RAMP * 1000).astype(np.uint16)
    stored[-1, -1] = 65535
    assert_close(viz.load_image(saved(stored, "PNG")), tensor(RAMP, 1), atol=0.005, rtol=0)


@pytest.mark.parametrize("extension", [".png", ".tif"])
def test_twelve_bit_colour_keeps_its_levels_through_a_window(extension):
    data = cv2.imencode(extension, PIXELS[..., ::-1].astype(np.uint16) * 16)[1].tobytes()
    assert viz.stored_range(data) == (16 * int(PIXELS.min()), 16 * int(PIXELS.max()))
    assert_close(viz.load_image(data, window=(0, 255 * 16)), tensor(PIXELS))
    assert viz.load_image(data, window="full").max() < 0.07 < 0.99 < viz.load_image(data).max()
    with pytest.raises(ValueError, match="window"):
        viz.load_image(data, window=(5, 5))


def png_header(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (b"just some words", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (png_header(16000, 16000), "250 megapixels"),
        (png_header(90000, 90000), "250 megapixels"),
        ("no/such/file.png", "Check the path"),
    ],
)
def test_refusals_name_their_cause(source, message):
    with pytest.raises(viz.ImageError, match=message):
        viz.load_image(source)


def test_a_picture_just_below_the_limit_loads():
    image = viz.load_image(saved(Image.new("L", (20000, 12400), 51), "JPEG"), max_side=500)
    assert_close(image, torch.full((3, 310, 500), 0.2))


def test_png_round_trip():
    assert_close(viz.load_image(viz.encode(tensor(PIXELS))), tensor(PIXELS))


def test_built_in_samples_are_distinct_pictures():
    images = [viz.sample(name) for name in viz.SAMPLES if name not in viz.PAINTINGS]
    assert all(min(image.shape[1:]) >= 256 and image.std() > 0.05 for image in images)
    assert len({float(image.mean()) for image in images}) == len(images) == 15


def test_a_painting_is_checked_and_cached(file_server, monkeypatch, tmp_path):
    monkeypatch.setattr("viz.images.paintings.user_cache_path", lambda name: tmp_path)
    data = saved(PIXELS, "PNG")
    painting = replace(viz.PAINTINGS["great_wave"], url=f"{file_server.url}/wave", sha256=sha256(data).hexdigest())
    with pytest.raises(OSError, match="could not be downloaded"):
        painting.load()
    file_server.files["/wave"] = data + b"tampered"
    with pytest.raises(OSError, match="checksum"):
        painting.load()
    assert list(painting.path.parent.iterdir()) == []
    file_server.files["/wave"] = data
    assert_close(painting.load(), tensor(PIXELS))
    file_server.files.clear()
    assert_close(painting.load(), tensor(PIXELS))


def test_pinned_checksums_are_those_of_the_paintings(data):
    for name, painting in viz.PAINTINGS.items():
        file = (data / "paintings" / f"{name}.jpg").read_bytes()
        assert (sha256(file).hexdigest(), len(file)) == (painting.sha256, painting.download_bytes)


DRAW_ON_WHITE = """async (data) => {
    const image = await createImageBitmap(new Blob([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))]));
    const canvas = Object.assign(document.createElement("canvas"), {width: image.width, height: image.height});
    const context = Object.assign(canvas.getContext("2d"), {fillStyle: "white"});
    context.fillRect(0, 0, image.width, image.height);
    context.drawImage(image, 0, 0);
    return canvas.toDataURL().split(",")[1];
}"""


@pytest.mark.slow
def test_real_files_look_as_they_do_in_chromium(browser, data):
    page, differences = browser.new_page(), {}
    for path in sorted((data / "formats").glob("*/*")):
        ours, file = viz.load_image(path), path.read_bytes()
        if path.parent.name in ("heic", "tiff"):  # Chromium reads neither
            assert ours.std() > 0.03, path.name
            continue
        if (at := file.find(b"gAMA")) > 0:  # browsers apply PNG's gamma chunk; picture viewers do not
            file = file[: at - 4] + file[at + 12 :]
        shown = Image.open(io.BytesIO(base64.b64decode(page.evaluate(DRAW_ON_WHITE, base64.b64encode(file).decode()))))
        if path.name == "orientation_6.webp":  # Chromium ignores orientation in WebP
            shown = shown.rotate(-90, expand=True)
        differences[path.name] = float((ours - tensor(np.asarray(shown.convert("RGB")))).abs().mean())
    page.close()
    assert len(differences) > 60
    assert {name: difference for name, difference in differences.items() if difference > 0.01} == {}


@pytest.mark.parametrize("low", [0, -2])
def test_a_map_encoded_with_a_palette_has_the_painted_pixels(low):
    values, scale = torch.randn(40, 57), viz.Scale(low, 2)
    opened = Image.open(io.BytesIO(scale.encode(values))).convert("RGB")
    assert opened.tobytes() == viz.to_pil(scale.paint(values)).tobytes()


def test_a_drawn_style_is_the_same_from_its_cache_and_after_corruption(monkeypatch, tmp_path):
    monkeypatch.setattr("viz.images.samples.user_cache_path", lambda name: tmp_path)
    expected = viz.sample("woodcut")
    assert torch.equal(viz.sample("woodcut"), expected)
    (path,) = tmp_path.glob("*/*.png")
    path.write_bytes(path.read_bytes()[:1000])
    assert torch.equal(viz.sample("woodcut"), expected)
