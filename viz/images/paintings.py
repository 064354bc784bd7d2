"""Public-domain paintings, downloaded on request from a pinned address and checked against a pinned digest."""

from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path
from torch import Tensor

from .files import load_image


@dataclass(frozen=True)
class Painting:
    title: str
    url: str
    sha256: str
    download_bytes: int

    @property
    def path(self) -> Path:
        return user_cache_path("convlens") / "paintings" / f"{self.sha256}.jpg"

    def load(self) -> Tensor:
        """Raises `OSError` if the painting is neither cached nor to be had unchanged."""
        import pooch  # few visits need it

        try:
            file = pooch.retrieve(self.url, f"sha256:{self.sha256}", self.path.name, self.path.parent)
        except ValueError as error:
            raise OSError(f"The download of {self.title} has the wrong checksum and was discarded.") from error
        except OSError as error:
            raise OSError(f"{self.title} could not be downloaded. Check the connection and try again.") from error
        return load_image(file)


_GITHUB = "https://raw.githubusercontent.com"
_NEURAL_STYLE = f"{_GITHUB}/jcjohnson/neural-style/07c4b8299f8fbdafec0c514fc820ff1d7ff62e46"
_FAST_STYLE = f"{_GITHUB}/jcjohnson/fast-neural-style/813c83441953ead2adb3f65f4cc2d5599d735fa7"
_PYTORCH_STYLE = f"{_GITHUB}/gordicaleksa/pytorch-neural-style-transfer/a244dc61797f920a62146d98de92384352a4d3a2"

PAINTINGS = {
    "starry_night": Painting(
        "The Starry Night (Van Gogh)",
        f"{_NEURAL_STYLE}/examples/inputs/starry_night_google.jpg",
        "c31741a09141c2e2d07fc7aa6bdf135c369b804f9433e43fa3ceac19386d1ee6",
        613_337,
    ),
    "the_scream": Painting(
        "The Scream (Munch)",
        f"{_NEURAL_STYLE}/examples/inputs/the_scream.jpg",
        "f3075cddeb974a9ee1d6418f7f33fd05185a7ac7dcb4288bd2805d499a9dcaee",
        216_723,
    ),
    "shipwreck": Painting(
        "Shipwreck of the Minotaur (Turner)",
        f"{_NEURAL_STYLE}/examples/inputs/shipwreck.jpg",
        "4f7cf34e3cd4a5daaf3f421f059ca9a01aaa2a3afd7243d6670c9c8bc001a213",
        144_730,
    ),
    "woman_with_a_hat": Painting(
        "Woman with a Hat (Matisse)",
        f"{_NEURAL_STYLE}/examples/inputs/woman-with-hat-matisse.jpg",
        "6a8b2383d9c110354a97a42c74bdcc5341be879cbb842ddb7ab5843dbdf56d53",
        101_689,
    ),
    "great_wave": Painting(
        "The Great Wave (Hokusai)",
        f"{_FAST_STYLE}/images/styles/wave.jpg",
        "14bcf58a39b7095168f27756d76d0c615bb8954acc5eae9e62c66a9684c2ee2b",
        148_634,
    ),
    "composition_vii": Painting(
        "Composition VII (Kandinsky)",
        f"{_FAST_STYLE}/images/styles/composition_vii.jpg",
        "8f992ed4aecd6dd56972d7bc8166761de7c94e670ee6effa8fd05f3daeb33409",
        202_426,
    ),
    "night_cafe": Painting(
        "The Night Café (Van Gogh)",
        f"{_PYTORCH_STYLE}/data/style-images/vg_la_cafe.jpg",
        "af361f26d92524b959967ca1dda27f4127e9a89a51fd23ae0e9cb88add859d62",
        253_025,
    ),
    "wheat_field": Painting(
        "Wheat Field with Cypresses (Van Gogh)",
        f"{_PYTORCH_STYLE}/data/style-images/vg_wheat_field.jpg",
        "da6959c2bc8e874f09df0cdce63dd86a1f11b61bf560ff498e1dfe483cdf8a81",
        464_405,
    ),
}
