"""A cube's classes and layers as the terminal and the report show them."""

from collections.abc import Iterable, Iterator

from archivetool.analyses.presenter import (
    DEFAULT_MASK_COLOUR,
    MASK_VALUE,
    Field,
    MaskOverlay,
    Presenter,
    Table,
    View,
)
from archivetool.records.base import Note
from archivetool.records.layers import LayerClass, Layers, MeasuredMaterial

SHOWN_CANDIDATES = 3

UNKNOWN_VALUE, UNKNOWN_COLOUR = 128, "#9b7fd4"
"""The value in a layer's mask where an opaque layer hides it, and its colour in the report."""


class LayerPresenter(Presenter[Layers]):
    title = "Layers"

    def list_fields(self) -> Iterator[Field]:
        for layer_class in self.record.classes:
            value = (
                f"class {layer_class.id}"
                if layer_class.share is None
                else f"{layer_class.share:.1%} of the sheet"
            )
            value += (
                f"; nearest references: {_format_candidates(layer_class)}"
                if layer_class.candidates
                else ""
            )
            yield Field(layer_class.name, value, layer_class.colour)
        for layer in self.record.layers:
            value = f"{layer.share:.1%} of the sheet, and unknown on {layer.unknown_share:.1%}"
            yield Field(f"{layer.name} layer", value)
        if any(layer.unknown_share for layer in self.record.layers):
            yield Field("Unknown", "Hidden under an opaque layer", UNKNOWN_COLOUR)

    def format_terminal_output(self) -> Iterator[str | Table]:
        record = self.record
        yield "Layers: " + ", ".join(
            f"{layer_class.id} {layer_class.name}" for layer_class in record.classes
        )
        yield Table(
            ["class", "name", "colour", "labelled px", "share"],
            [
                (
                    layer_class.id,
                    layer_class.name,
                    layer_class.colour,
                    layer_class.labelled_pixels,
                    f"{layer_class.share:.1%}",
                )
                for layer_class in record.classes
            ],
        )
        if record.layers:
            yield Table(
                ["layer", "share", "unknown", "image"],
                [
                    (layer.name, f"{layer.share:.1%}", f"{layer.unknown_share:.1%}", layer.image)
                    for layer in record.layers
                ],
            )
        yield f"Lighting: {record.lighting}"
        if columns := sorted(
            {x for capture in record.calibration for x in capture.repaired_columns}
        ):
            yield f"Repaired stripes in {len(columns)} column(s)"
        if matched := [
            material for material in (*record.classes, *record.layers) if material.candidates
        ]:
            yield Table(
                ["material", "nearest references (spectral angle)"],
                [(_format_label(material), _format_candidates(material)) for material in matched],
            )
        if record.registration:
            yield f"Check the registration in {record.registration.overlay}"
        if record.weights:
            yield f"Classifier: {record.weights}"
        if record.calibrated_cube:
            yield f"Calibrated cube: {record.calibrated_cube}"
        yield from (f"Note: {note.message}" for note in record.notes)

    def get_csv_cells(self) -> dict[str, object]:
        record = self.record
        cells: dict[str, object] = {
            "bands": record.bands,
            "lighting": record.lighting,
            "classes_from": record.classes_from,
            "classes": "; ".join(layer_class.name for layer_class in record.classes),
            "class_shares": " ".join(
                f"{layer_class.share or 0:.4f}" for layer_class in record.classes
            ),
            "layers": "; ".join(layer.name for layer in record.layers),
            "layer_shares": " ".join(f"{layer.share:.4f}" for layer in record.layers),
        }
        if record.notes:
            cells["layer_notes"] = " ".join(dict.fromkeys(note.code for note in record.notes))
        return cells

    def list_review_notes(self) -> Iterable[Note]:
        return self.record.notes

    def list_views(self) -> Iterator[View]:
        record = self.record
        yield View("True colour", record.true_colour)
        yield View("False colour", record.false_colour)
        yield from (View(f"{layer.name} alone", layer.image) for layer in record.layers)
        yield View(
            "Confidence", record.confidence, "White: the class is certain. Black: it is not."
        )

    def list_masks(self) -> Iterator[MaskOverlay]:
        colours = {
            layer_class.id: layer_class.colour
            for layer_class in self.record.classes
            if layer_class.colour
        }
        yield MaskOverlay("All classes", self.record.map, colours)
        for layer in self.record.layers:
            colour = next(filter(None, map(colours.get, layer.classes)), DEFAULT_MASK_COLOUR)
            yield MaskOverlay(
                layer.name, layer.mask, {MASK_VALUE: colour, UNKNOWN_VALUE: UNKNOWN_COLOUR}
            )

    def list_figures(self) -> Iterable[View]:
        return [View("Class map", self.record.preview), View("Class spectra", self.record.spectra)]


def _format_label(material: MeasuredMaterial) -> str:
    return f"{material.name} ({'class' if isinstance(material, LayerClass) else 'layer'})"


def _format_candidates(material: MeasuredMaterial) -> str:
    matches = material.candidates[:SHOWN_CANDIDATES]
    return ", ".join(f"{match.name} ({match.angle_deg:.1f}\u00b0)" for match in matches)
