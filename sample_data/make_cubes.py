"""Make the simulated drawing in cubes/: `python sample_data/make_cubes.py`."""

from pathlib import Path

from archivetool.simulation.cubes.files import write_drawing

if __name__ == "__main__":
    write_drawing(Path(__file__).parent / "cubes", seed=4, size_px=160, bands=32)
