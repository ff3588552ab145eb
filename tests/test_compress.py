"""The compress command."""

import re
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from gpusvd.cli import main
from tests.conftest import Hider

GPS, ORIENTATION = 0x8825, 0x0112
RNG = np.random.default_rng(0)
COLOUR = RNG.integers(0, 256, (12, 20, 3), np.uint8)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture
def compress(tmp_path, capsys):
    """Saves a picture, compresses it, and gives the result with what was printed."""

    def call(image, name="in.png", out="out.png", options=("--error", "0"), **saving):
        image.save(tmp_path / name, **saving)
        assert main(["compress", str(tmp_path / name), *options, "--out", str(tmp_path / out)]) == 0
        with Image.open(tmp_path / out) as result:
            result.load()
            return result, capsys.readouterr().out

    return call


@pytest.mark.parametrize("name", ["camera.png", "astronaut.png"])
def test_the_printed_figures_are_true(compress, data, name):
    with Image.open(data / name) as image:
        result, printed = compress(image, options=("-k", "20"))
        a, written = (np.asarray(x, float).reshape(512, -1) for x in (image, result))
    rank, kept, psnr = re.match(r"rank (\d+), (.*)% of .* PSNR (.*) dB", printed).groups()
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    assert abs(written - (u[:, :20] * s[:20] @ vh[:20]).clip(0, 255)).max() < 0.6
    assert (rank, float(kept)) == ("20", round(2000 * (sum(a.shape) + 1) / a.size, 1))
    assert float(psnr) == pytest.approx(
        10 * np.log10(255**2 / np.mean((a - written) ** 2)), abs=0.01
    )


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [("1", "L"), ("L", "L"), ("LA", "LA"), ("P", "RGB"), ("RGBA", "RGBA"), ("CMYK", "RGB")],
)
def test_every_mode_survives_at_full_rank(compress, mode, wanted):
    # A TIFF palette holds no transparency.
    levels = COLOUR if mode == "P" else np.dstack([COLOUR, COLOUR[::-1, :, 0]])
    image = Image.fromarray(levels).convert(mode)
    result, printed = compress(image, "in.tif")
    assert result.mode == wanted
    np.testing.assert_array_equal(result, image.convert(wanted))
    assert "PSNR inf" in printed


def test_transparency(compress):
    palette = Image.fromarray(np.eye(4, dtype=np.uint8)).convert("P")
    result, _ = compress(palette, transparency=0)
    np.testing.assert_array_equal(result.getchannel("A"), 255 * np.eye(4))
    on_white, _ = compress(Image.new("RGBA", (8, 8), (9, 9, 9, 0)), out="out.jpg")
    assert np.asarray(on_white).min() == 255


def test_sixteen_bits(compress):
    levels = RNG.integers(0, 65536, (9, 14), np.uint16)
    np.testing.assert_array_equal(compress(Image.fromarray(levels))[0], levels)
    narrowed, _ = compress(Image.fromarray(levels), out="out.bmp")
    np.testing.assert_array_equal(narrowed, np.rint(levels / 257))


@pytest.mark.parametrize("out", ["out.png", "out.jpg", "out.webp", "out.tif"])
def test_a_phones_photograph(compress, tmp_path, out):
    exif = Image.Exif()
    exif[ORIENTATION], exif[GPS] = 6, {1: "N", 2: (48.0, 51.0, 24.0), 27: b"SECRET"}
    photo = Image.fromarray(np.kron(COLOUR[:2, :3], np.ones((16, 16, 1), np.uint8)))
    depth_map = {"format": "MPO", "save_all": True, "append_images": [Image.new("RGB", (5, 5))]}
    metadata = {"exif": exif, "icc_profile": PROFILE, "xmp": b"SECRET", "comment": "SECRET"}
    result, _ = compress(photo, "in.jpg", out, quality=100, subsampling=0, **depth_map, **metadata)
    np.testing.assert_allclose(np.asarray(result, float), np.rot90(photo, -1), atol=6)
    assert result.info["icc_profile"] == PROFILE
    assert b"SECRET" in (tmp_path / "in.jpg").read_bytes()
    assert b"SECRET" not in (tmp_path / out).read_bytes()
    with Image.open(tmp_path / out) as written:
        assert not {GPS, ORIENTATION} & set(written.getexif())


def test_a_profile_that_does_not_fit_cmyk_is_dropped(compress):
    result, _ = compress(Image.fromarray(COLOUR).convert("CMYK"), "in.tif", icc_profile=PROFILE)
    np.testing.assert_array_equal(result, COLOUR)
    assert "icc_profile" not in result.info


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.png --out out.png", "either -k or --error"),
        ("in.png -k 2 --error 0.1 --out out.png", "either -k or --error"),
        ("in.png -k 13 --out out.png", "from 1 to 12"),
        ("in.png --error 5 --out out.png", "from 0 to 1"),
        ("in.png -k 2", "--out"),
        ("in.png -k 2 --out in.png", "overwrite the input"),
        ("in.png -k 2 --out link.png", "overwrite the input"),
        ("in.png -k 2 --out out.txt", "cannot tell the format"),
        ("in.png -k 2 --out none/out.png", "folder that exists"),
        ("none.png -k 2 --out out.png", "none.png"),
        ("text.png -k 2 --out out.png", "not an image"),
        ("cut.png -k 2 --out out.png", "cannot read the image"),
        ("in.heic -k 2 --out out.png", "pip install pillow-heif"),
        ("long.png -k 1 --out out.webp", "out.webp"),
    ],
)
def test_bad_input_changes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Hider("pillow_heif", monkeypatch)
    Image.fromarray(COLOUR).save("in.png")
    Image.new("L", (17_000, 1)).save("long.png")
    (tmp_path / "link.png").symlink_to("in.png")
    files = {"text.png": b"a,b", "cut.png": (tmp_path / "in.png").read_bytes()[:300]}
    files |= {"in.heic": struct.pack(">I", 24) + b"ftypheic" + bytes(12), "out.png": b"earlier"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["compress", *arguments.split()]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_grey_pictures_in_disguise(compress):
    grey, deep = COLOUR[..., 0] // 2 * 2, COLOUR[..., 0] * np.uint16(257)
    assert compress(Image.fromarray(grey).convert("P"), "in.gif")[0].mode == "L"
    result, _ = compress(Image.fromarray(deep), "in.tif", tiffinfo={262: 0})
    assert (np.asarray(result) == 65535 - deep).all()
    result, _ = compress(Image.fromarray(deep), transparency=int(deep[0, 0]))
    assert ((np.asarray(result)[..., 1] == 0) == (deep == deep[0, 0])).all()
