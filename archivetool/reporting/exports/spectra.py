"""The table of class and layer spectra, with a row for each band."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from archivetool.records.layers import Layers
from archivetool.records.sidecar import Sidecar
from archivetool.tables import format_csv

COLUMNS = (
    "id",
    "kind",
    "classes",
    "name",
    "band",
    "wavelength_nm",
    "value",
    "sd",
    "pixels",
    "quantity",
)


def format_spectra(sidecars: Iterable[Sidecar]) -> str:
    rows = (
        (sidecar.id, *row)
        for sidecar in sidecars
        if sidecar.layers
        for row in _iterate_rows(sidecar.layers)
    )
    return format_csv(COLUMNS, rows)


def _iterate_rows(record: Layers) -> Iterator[tuple]:
    materials = [
        *(("class", [layer_class.id], layer_class) for layer_class in record.classes),
        *(("layer", layer.classes, layer) for layer in record.layers),
    ]
    band_numbers = record.list_band_numbers()
    for kind, class_ids, material in materials:
        if not material.spectrum:
            continue
        # Results of version 0.2 have bins instead of bands, and no standard deviation.
        bands = band_numbers if len(band_numbers) == len(material.spectrum) else []
        label = kind, " ".join(map(str, class_ids)), material.name
        columns = bands, record.wavelengths_nm or [], material.spectrum, material.spectrum_sd
        for cells in zip_longest(*columns):
            yield *label, *cells, material.spectrum_pixels, record.spectra_are
