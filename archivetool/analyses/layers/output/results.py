"""Build the record of a mapped cube, and the rasters that it references."""

import numpy as np

from archivetool.analyses.layers.capture.preparation import PreparedCube
from archivetool.analyses.layers.cube import Cube, Spectra
from archivetool.analyses.layers.learning.model import MAX_LAYERED_CLASSES, LayerModel
from archivetool.analyses.layers.learning.unmixing import PRESENT, UNKNOWN
from archivetool.analyses.layers.output import previews
from archivetool.analyses.layers.output.mapping import (
    CLASS_PLANE,
    CONFIDENCE_PLANE,
    FIRST_LAYER_PLANE,
    OutputMaps,
)
from archivetool.analyses.layers.output.spectra import (
    compute_median,
    match_references,
    resample_references,
    sample_spectra,
    set_spectrum,
)
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.interfaces import AnalysisResult
from archivetool.records.base import Note
from archivetool.records.layers import Layer, Layers

MASKED_NOTE_FRACTION = 0.001


def build_result(
    model: LayerModel, maps: OutputMaps, sample: CubeSample, prepared: PreparedCube
) -> AnalysisResult[Layers]:
    rasters: dict = {}

    def add_raster(suffix: str, plane: int) -> str:
        rasters[key := f"{suffix}.{maps.suffix}"] = maps.get_raster(plane)
        return key

    binned, wavelengths_nm = sample.binned, prepared.cube.wavelengths_nm
    class_fractions = maps.compute_histogram(CLASS_PLANE).round(5).tolist()
    record = Layers(
        classes=[
            layer_class.model_copy(update={"share": class_fractions[layer_class.id]})
            for layer_class in model.classes
        ],
        map=add_raster("layers", CLASS_PLANE),
        confidence=add_raster("layers-confidence", CONFIDENCE_PLANE),
        ground="sheet" if sample.is_sheet else "regions",
        calibration=prepared.calibration,
        bands=len(prepared.bands.good),
        bad_bands=[band for band, good in enumerate(prepared.bands.good, 1) if not good],
        masked_share=round(binned.masked_share, 6),
        wavelengths_nm=None if wavelengths_nm is None else wavelengths_nm.round(2).tolist(),
        notes=prepared.notes + _collect_notes(model, sample),
    )
    if prepared.bands.is_reflectance:
        calibration, record.spectra_are = prepared.calibration[0], "reflectance"
        record.lighting = "white reference" if calibration.white else "already reflectance"
        if calibration.white_region and not calibration.white:
            record.lighting = "white region"
    elif sample.is_sheet:
        record.lighting = "estimated from paper"
        if sample.blank.any() and not binned.offset:  # a ratio of signed values is meaningless
            record.spectra_are = "relative to paper"
    names = {layer_class.id: layer_class.name for layer_class in model.classes}
    for index, classes in enumerate(model.layers):
        plane = FIRST_LAYER_PLANE + 2 * index
        fractions = maps.compute_histogram(plane + 1)
        layer = Layer(
            name=" or ".join(
                names[layer_class]
                for layer_class in classes
                if sum(layer_class in other for other in model.layers) == 1
            ),
            classes=sorted(classes),
            image=add_raster(f"layer-{classes[0]}", plane),
            mask=add_raster(f"layer-{classes[0]}-mask", plane + 1),
            share=round(fractions[PRESENT], 5),
            unknown_share=round(fractions[UNKNOWN], 5),
        )
        record.layers.append(layer)
    return AnalysisResult(record, rasters)


def add_previews(
    result: AnalysisResult[Layers], maps: OutputMaps, sample: CubeSample, *, is_scan: bool
) -> None:
    from archivetool.analyses.layers.output.spectra_plot import plot_spectra

    record = result.record
    views = previews.render_colour_views(
        sample, is_reflectance=record.spectra_are == "reflectance", is_scan=is_scan
    )
    for field, suffix, image in (
        ("preview", "layers.jpg", previews.render_preview(views, maps, record.classes)),
        ("true_colour", "true-colour.jpg", views.true_colour),
        ("false_colour", "false-colour.jpg", views.false_colour),
        ("spectra", "spectra.png", plot_spectra(record)),
    ):
        if image is not None:
            setattr(record, field, suffix)
            result.images[suffix] = image


def _collect_notes(model: LayerModel, sample: CubeSample) -> list[Note]:
    masked_fraction = sample.binned.masked_share
    notes = {
        "no_paper": not (sample.is_sheet or sample.paper.is_sheet)
        and "No common background of blank paper was found, so regions were mapped and no layers "
        "separated. If this is a sheet, crop it or pass --method sheet.",
        "mount": sample.mount is not None
        and "The sheet lies on a mount or background of another tone, which counts as blank.",
        "too_many_classes": sample.is_sheet
        and len(model.classes) > MAX_LAYERED_CLASSES
        and f"No layers were separated, as there are more than {MAX_LAYERED_CLASSES} classes.",
        "masked": masked_fraction > MASKED_NOTE_FRACTION
        and f"{masked_fraction:.1%} of pixels are saturated or missing: 0 in the map.",
    }
    return [Note(code=code, message=message) for code, message in notes.items() if message]


def add_spectra(
    record: Layers, maps: OutputMaps, sample: CubeSample, cube: Cube, references: Spectra | None
) -> None:
    """Measure each class and layer of `record` in `cube`, and match them to `references`.

    A layer is measured where no other layer is present, and a stroke along its centre.
    """
    planes = maps.read_points(*sample.points)
    is_present = planes[FIRST_LAYER_PLANE + 1 :: 2] == PRESENT
    masks = [
        *(planes[CLASS_PLANE] == layer_class.id for layer_class in record.classes),
        *(is_present & (is_present.sum(axis=0) == 1)),
    ]
    if sample.is_sheet:
        masks = [core if (core := mask & sample.is_core).any() else mask for mask in masks]
    is_relative = record.spectra_are == "relative to paper"
    *samples, blank = sample_spectra(cube, sample.points, [*masks, sample.blank & is_relative])
    if is_relative:
        paper = compute_median(blank)
        samples = [spectra / np.where(paper > 0, paper, np.nan) for spectra in samples]
    if references and cube.wavelengths_nm is not None:
        references = resample_references(references, cube.wavelengths_nm)
    for material, spectra in zip([*record.classes, *record.layers], samples, strict=True):
        set_spectrum(material, spectra)
        material.candidates = match_references(material.spectrum, references) if references else []
    if references and record.spectra_are != "reflectance":
        message = (
            f"The spectra that were matched to the references are {record.spectra_are}, not "
            "reflectance. Pass --white or --white-region for reliable angles."
        )
        record.notes.append(Note(code="uncalibrated_match", message=message))
