"""Define the records of the layer analysis."""

from typing import Annotated, Literal

from archivetool.records.base import IMAGE_FILE, Note, Record


class ReferenceMatch(Record):
    """A reference spectrum that resembles a material. It is a candidate, not an identification."""

    name: str
    angle_deg: float
    """The spectral angle, which ignores brightness."""
    band_count: int
    """The number of bands that both spectra cover."""


class MeasuredMaterial(Record):
    name: str
    spectrum: list[float | None] = []
    """The median in each band that is not bad; null where every sampled pixel is saturated or
    missing. See `Layers.wavelengths_nm` and `Layers.spectra_are`."""
    spectrum_sd: list[float | None] = []
    """The standard deviation of the sampled pixels in each band."""
    spectrum_pixels: int | None = None
    """The number of sampled pixels."""
    candidates: list[ReferenceMatch] = []
    """The nearest of `--reference-spectra`, in ascending order of angle."""


class LayerClass(MeasuredMaterial):
    id: int
    colour: str | None = None
    """The preview colour, such as `#d53c00`."""
    share: float | None = None
    """The fraction of the map's pixels in this class."""
    labelled_pixels: int = 0


class Layer(MeasuredMaterial):
    """One material, whether on bare paper or overlapping another."""

    classes: list[int]
    """The ids of the classes that contain this material, at any density."""
    image: Annotated[str, IMAGE_FILE]
    """A greyscale image of the sheet with only this material."""
    mask: Annotated[str, IMAGE_FILE]
    """255 where the material is present, 0 where absent, and 128 under an opaque layer."""
    share: float
    unknown_share: float


class Calibration(Record):
    capture: str
    white: str | None = None
    dark: str | None = None
    exposure_ratio: float = 1
    """The white reference's exposure divided by the capture's."""
    bands_used: list[int] | None = None
    """The 1-based bands that this capture contributed to a focus stack."""
    white_region: tuple[int, int, int, int] | None = None
    """x0, y0, x1 and y1 of the pixels that were used as the white standard."""
    white_reflectance: float | None = None
    """The mean over all bands of the standard's certified reflectance. Without it, 1 is used."""
    repaired_columns: list[int] = []
    """The columns in which some bands were interpolated over a defective detector element."""


class ScanRegistration(Record):
    method: str
    matrix: list[list[float]]
    """The affine part, from pixels of the cube to pixels of the scan."""
    agreement: float
    """The correlation of the two images' local contrast."""
    residual_complexity: float
    overlay: Annotated[str, IMAGE_FILE]
    """An image that is grey where the two agree, and green or magenta elsewhere."""


class Layers(Record):
    classes: list[LayerClass]
    map: Annotated[str, IMAGE_FILE]
    """An image of class ids; 0 where the cube is saturated or missing, and on a white tile."""
    confidence: Annotated[str | None, IMAGE_FILE] = None
    """The classifier's probability for the mapped class, from 0 to 255."""
    layers: list[Layer] = []
    classes_from: Literal["labels", "weights", "found"] = "found"
    ground: Literal["sheet", "regions"] = "sheet"
    """`sheet` for marks on paper; `regions` for adjacent areas, which have no layers."""
    lighting: Literal[
        "white reference", "white region", "already reflectance", "estimated from paper", "unknown"
    ] = "unknown"
    calibration: list[Calibration] = []
    """One entry for each capture."""
    bands: int | None = None
    bad_bands: list[int] = []
    """The 1-based numbers of the excluded bands."""
    masked_share: float = 0
    wavelengths_nm: list[float] | None = None
    """The wavelength of each value of the spectra."""
    spectra_are: Literal["reflectance", "relative to paper", "as stored"] = "as stored"
    registration: ScanRegistration | None = None
    notes: list[Note] = []
    weights: Annotated[str | None, IMAGE_FILE] = None
    """The trained classifier, which `--weights` applies to other cubes."""
    calibrated_cube: str | None = None
    """The Zarr store or ENVI header that `--save-cube` wrote. It is the user's to delete."""
    preview: Annotated[str | None, IMAGE_FILE] = None
    true_colour: Annotated[str | None, IMAGE_FILE] = None
    """Absent where the cube states no wavelengths that cover the visible."""
    false_colour: Annotated[str | None, IMAGE_FILE] = None
    spectra: Annotated[str | None, IMAGE_FILE] = None
    """A plot of the classes' spectra."""

    def list_band_numbers(self) -> list[int]:
        """Return the 1-based numbers of the bands that were analysed."""
        return sorted(set(range(1, (self.bands or 0) + 1)).difference(self.bad_bands))
