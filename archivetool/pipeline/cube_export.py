"""Write a calibrated cube as Zarr or ENVI, beside its sidecar."""

from pathlib import Path

from archivetool.analyses.layers.cube import Cube
from archivetool.imaging.planes import get_slices, map_tiles, split_into_tiles
from archivetool.interfaces import Region
from archivetool.records.layers import Layers
from archivetool.storage.atomic_write import replace_atomically
from archivetool.storage.result_store import ResultStore

CHUNK_BANDS, CHUNK_COLUMNS = 32, 512
BLOCK_SAMPLES = 8_000_000
ENVI_FLOAT32 = 4


def export_cube(
    cube: Cube, record: Layers, store: ResultStore, object_id: str, cube_format: str | None = None
) -> str:
    """Write `cube` atomically in `cube_format`, and return the name of its store or header."""
    sidecar_path, staging = Path(store.get_sidecar_path(object_id)), store.staging_directory
    rows = min(BLOCK_SAMPLES // (cube.bands * cube.width) + 1, cube.height)
    blocks = split_into_tiles(cube.height, cube.width, rows, cube.width)
    target = sidecar_path.with_suffix(f".calibrated.{'hdr' if cube_format == 'envi' else 'zarr'}")
    with store.convert_write_errors(), replace_atomically(target, staging) as path:
        if cube_format == "envi":
            _write_envi_header(cube, record, path)
            with replace_atomically(target.with_suffix(".img"), staging) as data_path:
                _write_bil(cube, blocks, data_path)
        else:
            _write_zarr(cube, record, blocks, path)
    return target.name


def _write_zarr(cube: Cube, record: Layers, blocks: list[Region], path: Path) -> None:
    import zarr

    attributes: dict = {"quantity": _get_quantity(record), "lighting": record.lighting}
    if cube.wavelengths_nm is not None:
        attributes |= {"wavelengths": cube.wavelengths_nm.tolist(), "wavelength_units": "nm"}
    array = zarr.create_array(
        path,
        shape=(cube.bands, cube.height, cube.width),
        chunks=(min(CHUNK_BANDS, cube.bands), blocks[0].height, min(CHUNK_COLUMNS, cube.width)),
        dtype="float32",
        fill_value=float("nan"),
        dimension_names=("band", "y", "x"),
        attributes=attributes,
        config={"write_empty_chunks": True},  # an absent chunk would read as lost data
    )

    def write_block(block: Region) -> None:  # blocks are whole rows of chunks, so none is shared
        array[(slice(None), *get_slices(block))] = cube.read(block)

    list(map_tiles(write_block, blocks))


def _write_envi_header(cube: Cube, record: Layers, path: Path) -> None:
    from spectral.io.envi import write_envi_header

    fields: dict[str, object] = {
        "description": f"{_get_quantity(record)}, lighting: {record.lighting}",
        "samples": cube.width,
        "lines": cube.height,
        "bands": cube.bands,
        "header offset": 0,
        "data type": ENVI_FLOAT32,
        "interleave": "bil",
        "byte order": 0,
        "band names": [f"Band {number}" for number in record.list_band_numbers()],
        "data ignore value": "NaN",
    }
    if record.spectra_are == "reflectance":
        fields["reflectance scale factor"] = 1
    if cube.wavelengths_nm is not None:
        fields |= {"wavelength units": "Nanometers", "wavelength": cube.wavelengths_nm.tolist()}
    write_envi_header(str(path), fields)


def _write_bil(cube: Cube, blocks: list[Region], path: Path) -> None:
    """Append block by block: `spectral` needs the whole cube in memory or in a mapped file."""
    with path.open("wb") as file:
        for values in map_tiles(cube.read, blocks):
            file.write(values.transpose(1, 0, 2).astype("<f4", order="C").data)


def _get_quantity(record: Layers) -> str:
    return "reflectance" if record.spectra_are == "reflectance" else "counts"
