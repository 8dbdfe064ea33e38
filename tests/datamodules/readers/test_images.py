import numpy as np
import pytest
from PIL import Image

from qkzoo.datamodules.readers.images import find_images, read_image, read_images

GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(GREY)),
        ("palette.gif", Image.fromarray(GREY).convert("P")),
        ("opaque.png", Image.fromarray(GREY).convert("RGBA")),
        ("grey-alpha.png", Image.fromarray(GREY).convert("LA")),
        ("print.tif", Image.fromarray(GREY).convert("CMYK")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_kind_of_file_gives_the_same_pixels(tmp_path, name, image, channels):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name, (channels, 6, 8))
    np.testing.assert_array_equal(pixels, np.stack([GREY] * channels))


@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_transparency_is_white(tmp_path, mode):
    options = {"transparency": 0} if mode == "P" else {}
    Image.new(mode, (4, 4), 0).save(tmp_path / "clear.png", **options)
    assert (read_image(tmp_path / "clear.png", (3, 4, 4)) == 255).all()


def test_a_large_rotated_jpeg_is_upright_and_close_to_a_full_decode(tmp_path):
    upright = Image.fromarray(GREY).resize((800, 600), Image.Resampling.BILINEAR)
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    difference = read_image(tmp_path / "phone.jpg", (1, 24, 32))[0] - np.asarray(
        upright.resize((32, 24)), float
    )
    assert np.abs(difference).max() <= 3


def test_unreadable_files_are_named(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:1000])
    (tmp_path / "text.png").write_text("not an image")
    Image.fromarray(noise.astype(np.float32)).save(tmp_path / "range.tif")
    for name in ("cut.jpg", "text.png", "range.tif"):
        with pytest.raises(ValueError, match=f"{name} is not a readable image"):
            list(read_images([tmp_path / name], lambda path: read_image(path, (3, 8, 8))))


def test_listing_skips_litter_and_follows_links_once(tmp_path):
    wanted = ["a/É té.JPG", "a/z/b.Png", "linked/c.jpeg"]
    litter = ["a/.DS_Store", "a/Thumbs.db", "a/._b.jpg", "__MACOSX/d.jpg", ".git/e.png"]
    for name in [*wanted[:2], *litter, "../outside/c.jpeg"]:
        (file := tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (tmp_path / "root" / "linked").symlink_to(tmp_path / "outside")
    (tmp_path / "root" / "a" / "circle").symlink_to(tmp_path / "root")
    assert find_images(tmp_path / "root") == sorted(tmp_path / "root" / name for name in wanted)
