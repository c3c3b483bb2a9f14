"""Read a user's spectra and wavelength lists, from a table or an ENVI file."""

import re
from pathlib import Path

import numpy as np

from archivetool.errors import ArchiveToolError, UsageError
from archivetool.sources.cubes import discovery
from archivetool.sources.cubes.envi_header import Header, parse_header, read_header_text
from archivetool.sources.cubes.wavelengths import PLAUSIBLE_RANGE_NM, convert_to_nanometres
from archivetool.tables import normalise_column_name, read_table, read_text
from archivetool.tables.reader import WORKBOOK_SUFFIXES

WAVELENGTH_COLUMNS = (
    "nm",
    *(
        name + unit
        for name in ("wavelength", "wavelengths", "wl", "lambda")
        for unit in ("", "_nm", "_um", "_\u03bcm")
    ),
)
BAND_NUMBER_COLUMNS = ("band", "index")
NUMERIC_LINE_PATTERN = re.compile(r"\s*\d[-+\deE.,;\s]*")
MAX_REFLECTANCE = 1.1
"""A white standard's reflectance above this is in per cent."""
MIN_PERCENT = 10
DELETED_VALUE_LIMIT = -1e30
"""USGS libraries mark deleted samples with -1.23e34."""

type SpectralTable = tuple[np.ndarray, list[str], np.ndarray]
"""Wavelengths in nm, names, and values as (spectra, wavelengths) with NaN where there is none."""


def read_spectra(path: Path) -> SpectralTable:
    """Return the spectra of a table or an ENVI library, in ascending order of wavelength."""
    wavelengths_nm, names, values = _read_file(path)
    if not (is_usable := np.isfinite(values).sum(axis=1) > 1).any():
        raise UsageError(f"{path}: no spectrum; expected columns of values beside the wavelengths")
    order = np.argsort(wavelengths_nm, kind="stable")
    names = [name for name, usable in zip(names, is_usable, strict=True) if usable]
    return wavelengths_nm[order], names, values[is_usable][:, order]


def read_white_reflectance(specification: str | Path) -> float | SpectralTable:
    """Return `--white-reflectance` as a fraction: a constant, or the one curve of a file."""
    if isinstance(specification, str):
        try:
            value = float(specification.replace(",", ".").removesuffix("%"))
        except ValueError:
            value = np.nan
        values = np.array(value / 100 if specification.endswith("%") else value)
        return float(_convert_to_fraction(values, specification))
    wavelengths_nm, names, values = read_spectra(specification)
    if len(names) != 1:
        raise UsageError(f"--white-reflectance {specification}: has {len(names)} curves; keep one")
    return wavelengths_nm, names, _convert_to_fraction(values, specification)


def read_wavelengths(specification: str | Path, band_count: int) -> np.ndarray:
    """Return `--wavelengths` in nm, from `FIRST:LAST`, a list, a table or an ENVI header."""
    if isinstance(specification, Path):
        header = _read_envi_header(specification)
        wavelengths_nm = (
            _read_table(specification)[0]
            if header is None
            else _get_header_wavelengths(header, specification)
        )
    else:
        ends = re.fullmatch(r"([\d.]+) *[-:] *([\d.]+)", specification)
        try:
            values = np.array(ends.groups() if ends else re.split(r"[,;\s]+", specification), float)
        except ValueError:
            raise UsageError(
                f"--wavelengths {specification}: expected FIRST:LAST, a list or a file"
            ) from None
        wavelengths_nm = _convert_wavelengths(values, "", f"--wavelengths {specification}")
        wavelengths_nm = np.linspace(*wavelengths_nm, band_count) if ends else wavelengths_nm
    if len(wavelengths_nm) != band_count:
        raise UsageError(
            f"--wavelengths has {len(wavelengths_nm)} values, but the cube has {band_count} bands"
        )
    return wavelengths_nm


def _convert_to_fraction(values: np.ndarray, source: str | Path) -> np.ndarray:
    valid = values[np.isfinite(values)]
    scale = 100 if valid.size and valid.min() >= MIN_PERCENT else 1
    if not valid.size or valid.min() <= 0 or valid.max() > MAX_REFLECTANCE * scale:
        raise UsageError(
            f"--white-reflectance {source}: expected a reflectance such as 0.95 or 95%, or a file"
        )
    return values / scale


def _read_file(path: Path) -> SpectralTable:
    header = _read_envi_header(path)
    return _read_table(path) if header is None else _read_library(path, header)


def _read_envi_header(path: Path) -> Header | None:
    """Return the header of `path` if that is an ENVI header or library, otherwise None."""
    if discovery.get_suffix(path.name) not in ("hdr", "sli") and path.suffix:
        return None
    try:
        header_path = discovery.find_main_file(path)
        return parse_header(read_header_text(header_path)) if header_path.suffix else None
    except (OSError, ArchiveToolError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', error)}") from error


def _get_header_wavelengths(header: Header, path: Path) -> np.ndarray:
    values = np.array(header.get_numbers("wavelength"))
    return _convert_wavelengths(values, header.get("wavelength units", ""), str(path))


def _read_library(path: Path, header: Header) -> SpectralTable:
    from spectral import SpyException
    from spectral.io import envi

    if "library" not in header.get("file type", "").lower():
        raise UsageError(f"{path}: file type is {header.get('file type')}, not a spectral library")
    wavelengths_nm = _get_header_wavelengths(header, path)
    try:
        library = envi.open(str(discovery.find_main_file(path).absolute()))
        values = np.array(library.spectra, float)
    except (SpyException, AttributeError, KeyError, OSError, ValueError) as error:
        cause = " ".join(str(error).split()).partition(". ")[0]
        raise UsageError(f"{path}: not a readable ENVI spectral library ({cause})") from error
    no_data = np.array(header.get_numbers("data ignore value"), library.spectra.dtype)
    values[np.isin(values, no_data) | (values < DELETED_VALUE_LIMIT)] = np.nan
    if len(flags := header.get_numbers("bbl")) == len(wavelengths_nm):
        values[:, np.equal(flags, 0)] = np.nan
    return wavelengths_nm, list(library.names), values


def _read_table(path: Path) -> SpectralTable:
    """Read a column of wavelengths and a column for each spectrum, with or without a header."""
    is_text = path.suffix.lower() not in WORKBOOK_SUFFIXES
    if is_text and (lines := _find_headerless_lines(read_text(path))):
        columns = _parse_numeric_lines(lines, path)
        names = [f"{path.stem} {number}" for number in range(1, len(columns))]
        return _convert_wavelengths(columns[0], "", str(path)), names, columns[1:]
    if not (rows := read_table(path, WAVELENGTH_COLUMNS)):
        raise UsageError(f"{path}: the table has no rows")
    titles = rows[0].table.titles
    wavelength_key = next(key for key in titles if key in WAVELENGTH_COLUMNS)
    keys = [
        key
        for key in titles
        if key not in (*WAVELENGTH_COLUMNS, *BAND_NUMBER_COLUMNS)
        and any(re.match(r"[-+]?[.,]?\d", row.get_text(key)) for row in rows)  # not remarks
    ]
    values_by_wavelength = {}
    for row in rows:
        if (wavelength := row.parse_number(wavelength_key, unit="nm", positive=True)) is None:
            raise row.create_error("the wavelength is empty")
        if wavelength in values_by_wavelength:
            raise row.create_error(f"wavelength {wavelength:g} is repeated")
        values_by_wavelength[wavelength] = [row.parse_number(key, unit="%") for key in keys]
    wavelengths_nm = _convert_wavelengths(np.array(list(values_by_wavelength)), "", str(path))
    values = np.array(list(values_by_wavelength.values()), float).T
    return wavelengths_nm, [titles[key] for key in keys], values


def _find_headerless_lines(text: str) -> list[str]:
    """Return the data lines of `text`, or none if a header row names its columns."""
    lines = list(filter(None, (line.strip(" \t,;") for line in text.replace('"', "").splitlines())))
    start = next((i for i, line in enumerate(lines) if NUMERIC_LINE_PATTERN.fullmatch(line)), None)
    if not start:
        return [] if start is None else lines
    cells = re.split("[,;\t|]", "\t".join(lines[:start]))
    has_header = any(normalise_column_name(cell) in WAVELENGTH_COLUMNS for cell in cells)
    # A title may precede a single curve. Several curves need a header for their names.
    return [] if has_header or len(re.findall(r"[\d.]+", lines[start])) > 2 else lines[start:]


def _parse_numeric_lines(lines: list[str], path: Path) -> np.ndarray:
    """Return the columns of a file with no header, such as a standard's certificate."""
    text = "\n".join(lines)
    has_decimal_commas = "." not in text and re.search(r"\d(;|[ \t]+\d)", text)
    text = re.sub("[,;]", " ", text.replace(",", ".") if has_decimal_commas else text)
    try:
        values = np.loadtxt(text.splitlines(), ndmin=2)
    except ValueError as error:
        raise UsageError(f"{path}: {str(error).partition(';')[0]}") from error
    return values if len(values) == 1 else values.T


def _convert_wavelengths(values: np.ndarray, unit: str, source: str) -> np.ndarray:
    if (wavelengths_nm := convert_to_nanometres(values, unit)) is None:
        low, high = PLAUSIBLE_RANGE_NM
        raise UsageError(f"{source}: expected wavelengths from {low} to {high} nm, in nm or um")
    return wavelengths_nm
