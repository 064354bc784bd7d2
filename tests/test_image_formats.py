"""Deep TIFFs, metadata, color tags and limits."""

import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageCms, PngImagePlugin

import viz
from viz.images.color_profiles import SRGB
from viz.images.files import decode, read_image_size, read_intensity_range, read_shared_window, select_window

from .test_images import PIXELS, RAMP, STORED, png_header
from .test_images import saved as encode_image

GRAY = PIXELS[..., 0]
ALPHA = np.random.default_rng(0).integers(0, 256, GRAY.shape, dtype=np.uint8)
FULL_SCALES = {"uint8": 255, "uint16": 65535, "float16": 1, "float32": 1, "float64": 1}


def encode_tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def convert_pixels(pixels, dtype):
    values = pixels / 255 * FULL_SCALES[dtype]
    return (values if dtype.startswith("float") else values.round()).astype(dtype)


def assert_decodes_to(data, expected, tolerance=0, **options):
    actual = np.asarray(decode(data, **options)).astype(float)
    assert actual.shape[:2] == expected.shape[:2]
    assert np.abs(actual - np.atleast_3d(expected)).max() <= tolerance


@pytest.mark.parametrize("seed", range(60))
def test_tiff_layout_does_not_change_pixels(seed):
    random = np.random.default_rng(seed)
    dtype = str(random.choice(list(FULL_SCALES)))
    photometric = str(random.choice(["rgb", "minisblack", "miniswhite"]))
    orientation = int(random.integers(1, 9))
    extra_band_count = int(random.integers(3))
    expected = PIXELS if photometric == "rgb" else GRAY
    stored = np.dstack([255 - expected if photometric == "miniswhite" else expected, *[ALPHA] * extra_band_count])
    stored = convert_pixels(STORED[orientation](stored), dtype)
    planar_configuration = str(random.choice(["contig", "separate"])) if stored.shape[2] > 1 else None
    data = encode_tiff(
        np.moveaxis(stored, 2, 0) if planar_configuration == "separate" else stored.squeeze(),
        photometric=photometric,
        planarconfig=planar_configuration,
        extrasamples=["unspecified"] * extra_band_count,
        compression=random.choice([None, "lzw", "zlib", "packbits", "zstd"]),
        tile=(16, 32) if random.integers(2) else None,
        bigtiff=bool(random.integers(2)),
        byteorder=str(random.choice(["<", ">"])),
        extratags=[(274, "H", 1, orientation)],
    )
    is_three_band_gray = (photometric, extra_band_count) == ("minisblack", 2)
    assert_decodes_to(data, np.dstack([GRAY, ALPHA, ALPHA]) if is_three_band_gray else expected)
    assert read_image_size(data) == GRAY.shape
    assert (read_intensity_range(data) is None) == (dtype == "uint8")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha"])
def test_tiff_alpha_is_composited_over_white(dtype, kind):
    opacity = ALPHA[..., None] / 255
    stored = np.dstack([PIXELS * opacity if kind == "assocalpha" else PIXELS, GRAY, ALPHA])
    data = encode_tiff(
        convert_pixels(stored, dtype), photometric="rgb", planarconfig="contig", extrasamples=["unspecified", kind]
    )
    assert_decodes_to(data, PIXELS * opacity + 255 * (1 - opacity), tolerance=1.5)
    assert np.array_equal((viz.load_mask(data) * 255).round(), ALPHA)


@pytest.mark.parametrize(
    ("dtype", "offset", "step"),
    [("int8", -128, 1), ("int16", -9000, 70), ("int32", -(2**30), 1), ("uint32", 2**31, 3), ("float64", 1e9, 1e-3)],
)
def test_signed_and_wide_samples_keep_their_precision(dtype, offset, step):
    data = encode_tiff((offset + step * PIXELS.astype(float)).astype(dtype), photometric="rgb")
    assert_decodes_to(data, PIXELS, window=(offset, offset + 255 * step))


def test_packed_12_bit_tiff_uses_its_own_full_scale():
    values = (GRAY / 255 * 4095).round().astype(np.uint16)
    bits = np.unpackbits(values.astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
    file = io.BytesIO(encode_tiff(np.packbits(bits).reshape(len(values), -1), metadata=None))
    with tifffile.TiffFile(file) as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(values.shape[1])
        tiff.pages.first.tags["BitsPerSample"].overwrite(12)
    assert_decodes_to(file.getvalue(), GRAY, window="full")


@pytest.mark.parametrize("pixels", [GRAY, PIXELS], ids=["gray", "rgb"])
def test_tiff_without_photometric_tag_is_not_inverted(pixels):
    data = encode_tiff(convert_pixels(pixels, "uint16"))
    assert_decodes_to(data.replace(struct.pack("<HH", 262, 3), struct.pack("<HH", 263, 3), 1), pixels)


def test_tiff_pages_palettes_cmyk_and_nodata():
    deep = convert_pixels(GRAY, "uint16")
    assert_decodes_to(encode_tiff(np.stack([deep, deep // 2]), photometric="minisblack"), GRAY)
    colormap = np.tile(np.arange(65535, -1, -1, dtype=np.uint16), (3, 1))
    assert_decodes_to(encode_tiff(deep, photometric="palette", colormap=colormap), 255 - GRAY)
    ink = np.dstack([255 - PIXELS, 0 * GRAY]) // 8
    assert_decodes_to(encode_tiff(convert_pixels(ink, "uint16"), photometric="separated"), 255 - ink[..., :3])
    elevation = np.where(RAMP < 0.1, -9999, RAMP).astype(np.float32)
    assert viz.stored_range(encode_tiff(elevation, extratags=[(42113, "s", 0, "-9999")]))[0] > 0
    with pytest.raises(viz.ImageError, match="neither integers nor real"):
        decode(encode_tiff(RAMP.astype(np.complex64)))


def test_shared_window_keeps_relative_intensity():
    files = [encode_image((RAMP * peak).astype(np.uint16), "PNG") for peak in (400, 4000)]
    window = read_shared_window([*files, encode_image(PIXELS, "JPEG"), files[0][:80]])
    assert_decodes_to(files[0], RAMP * 25.5, tolerance=1, window=window)
    assert_decodes_to(files[1], RAMP * 255, tolerance=1, window=window)
    assert decode(files[0], window=select_window([read_intensity_range(files[0])])) == decode(files[0])
    assert select_window([None]) is None


def test_shared_window_of_integers_does_not_blacken_normalized_floats():
    files = [encode_tiff((RAMP * peak).astype(np.uint16)) for peak in (400, 4000)] + [encode_tiff(RAMP)]
    window = read_shared_window(files)
    for data, peak in zip(files, (25.5, 255, 255), strict=True):
        assert_decodes_to(data, RAMP * peak, tolerance=1, window=window)


def create_exif(*entries):
    """Each entry is (tag, type, count, at most four bytes)."""
    directory = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + directory + bytes(4)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", [(3, 1, b"\6"), (4, 1, b"\6"), (1, 1, b"\6"), (2, 2, b"6")])
def test_mistyped_exif_tags_do_not_matter(format, orientation):
    stored = np.dstack([PIXELS, ALPHA])[..., : 3 if format == "JPEG" else 4]
    clean = encode_image(stored, format, exif=create_exif((274, 3, 1, b"\6")))
    mistyped = encode_image(stored, format, exif=create_exif((274, *orientation), (282, 2, 3, b"72")))
    assert read_image_size(mistyped) == (72, 48)
    assert torch.equal(viz.load_image(mistyped), viz.load_image(clean))
    assert torch.equal(viz.load_mask(mistyped), viz.load_mask(clean))


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
def test_mistyped_exif_tag_in_rotated_container(format):
    clean = encode_image(PIXELS, format, exif=create_exif((274, 3, 1, b"\6"), (305, 2, 3, b"72")))
    mistyped = clean.replace(struct.pack("<HH", 305, 2), struct.pack("<HH", 282, 2))
    assert mistyped != clean
    assert decode(mistyped).size == (48, 72)
    assert decode(mistyped) == decode(clean)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_unparsable_exif_block_is_ignored(format):
    assert decode(encode_image(PIXELS, format, exif=b"Exif\0\0invalid block")) == decode(encode_image(PIXELS, format))


def test_large_png_metadata_is_applied():
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Comment", "a" * 3_000_000, zip=True)
    metadata.add_itxt("XML:com.adobe.xmp", " " * 3_000_000 + 'tiff:Orientation="3"', zip=True)
    bgr_profile = SRGB.tobytes().replace(b"rXYZ", b"TEMP").replace(b"bXYZ", b"rXYZ").replace(b"TEMP", b"bXYZ")
    data = encode_image(PIXELS, "PNG", pnginfo=metadata, icc_profile=bgr_profile + bytes(3_000_000))
    assert_decodes_to(data, PIXELS[::-1, ::-1, ::-1], tolerance=2)
    recipe = viz.Recipe("dream", "resnet18", {})
    assert viz.read_recipe(viz.with_recipe(data, recipe)) == recipe


def test_unused_png_text_is_not_inflated():
    metadata = PngImagePlugin.PngInfo()
    compressed = zlib.compress(bytes(20_000_000))
    for index in range(20):
        metadata.add(b"zTXt", b"note %d\0\0" % index + compressed)
    data = encode_image(PIXELS, "PNG", pnginfo=metadata)
    tracemalloc.start()
    try:
        assert_decodes_to(data, PIXELS)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def encode_with_code_points(color, format, primaries, transfer):
    pixels = np.full((64, 64, 3), color, np.uint8)
    if format == "PNG":
        metadata = PngImagePlugin.PngInfo()
        metadata.add(b"cICP", bytes([primaries, transfer, 0, 1]))
        return encode_image(pixels, format, pnginfo=metadata)
    if format == "HEIF":
        return encode_image(pixels, format, quality=100, color_primaries=primaries, transfer_characteristics=transfer)
    data = encode_image(pixels, format, quality=100)
    offset = data.index(b"colrnclx") + 8
    return data[:offset] + struct.pack(">HH", primaries, transfer) + data[offset + 4 :]


@pytest.mark.parametrize("format", ["HEIF", "AVIF", "PNG"])
def test_color_code_points_are_converted_to_srgb(format):
    color = np.array([200, 90, 60])
    p3_to_srgb = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
    linear = p3_to_srgb @ ((color / 255 + 0.055) / 1.055) ** 2.4
    cases = [
        (color, 1, 13, color),
        (color, 2, 2, color),
        (color, 12, 13, 255 * (1.055 * linear ** (1 / 2.4) - 0.055)),
        (55, 1, 8, 128),  # linear light
        (97, 9, 16, 100),  # BT.2408: 26 nits are 38% in both PQ and HLG, and 26 / 203 is 100 in sRGB.
        (97, 9, 18, 100),
    ]
    for stored, primaries, transfer, expected in cases:
        data = encode_with_code_points(stored, format, primaries, transfer)
        assert_decodes_to(data, np.full((64, 64, 3), expected), tolerance=2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "deep TIFF"])
def test_corrupted_file_raises_only_image_error(format):
    if format == "deep TIFF":
        original = encode_tiff(convert_pixels(PIXELS, "uint16"), compression="lzw")
    else:
        original = encode_image(PIXELS, format, exif=create_exif((274, 3, 1, b"\6")))
    random = np.random.default_rng(0)
    error_count = 0
    for _ in range(25):
        data = np.frombuffer(original, np.uint8).copy()
        data[random.integers(0, 200, 6)] ^= np.uint8(1 << random.integers(4))
        try:
            read_intensity_range(data.tobytes())
            assert decode(data.tobytes(), 64).mode == "RGB"
        except viz.ImageError:
            error_count += 1
    assert error_count


@pytest.mark.parametrize("read", [viz.load_image, viz.load_mask, viz.stored_range, read_image_size])
def test_file_size_limit_applies_to_every_reader(read, tmp_path):
    path = tmp_path / "large.png"
    with path.open("w+b") as file:
        file.write(encode_image(PIXELS, "PNG"))
        file.truncate(1100 * 2**20)
        for source in (path, file):
            with pytest.raises(viz.ImageError, match=r"1,100 MB.*1 GB"):
                read(source)


def test_pixel_limit_names_the_stored_size():
    file = io.BytesIO(encode_tiff(RAMP, metadata=None))
    with tifffile.TiffFile(file) as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(20000)
        tiff.pages.first.tags["ImageLength"].overwrite(13000)
    for data in (file.getvalue(), png_header(20000, 13000)):
        with pytest.raises(viz.ImageError, match="20,000 × 13,000 px"):
            viz.load_image(data, max_side=100)
    assert read_image_size(encode_image(Image.new("L", (6000, 40)), "JPEG")) == (40, 6000)


def test_a_binary_mask_does_not_widen_the_shared_window():
    image = encode_tiff((RAMP * 4095).astype(np.uint16))
    mask = encode_tiff((RAMP > 0.5).astype(np.uint16) * 65535)
    assert read_shared_window([image, mask]) == read_shared_window([image]) == pytest.approx((0, 4095), abs=5)


@pytest.mark.parametrize(
    ("band_count", "options"), [(4, {}), (3, {"photometric": "minisblack"}), (5, {"photometric": "minisblack"})]
)
def test_bands_with_default_tags_are_color(band_count, options):
    bands = np.dstack([PIXELS, PIXELS]).astype(np.uint16)[..., :band_count] * 16
    assert_decodes_to(encode_tiff(bands, planarconfig="contig", **options), PIXELS, window=(0, 255 * 16))


def test_an_embedded_srgb_profile_leaves_the_stored_pixels(monkeypatch):
    transformed_sizes = []
    transform = ImageCms.profileToProfile
    monkeypatch.setattr(
        ImageCms,
        "profileToProfile",
        lambda image, *args, **kwargs: transformed_sizes.append(image.size) or transform(image, *args, **kwargs),
    )
    assert_decodes_to(encode_image(PIXELS, "PNG", icc_profile=SRGB.tobytes()), PIXELS)
    assert GRAY.shape[::-1] not in transformed_sizes
