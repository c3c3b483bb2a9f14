"""Provide simulated captures and the paper's protocol to the layer benchmarks."""

from archivetool.analyses.layers.capture.preparation import prepare_cube
from archivetool.analyses.layers.cube import LayerInputs
from archivetool.analyses.layers.emap_forest.feature_sets import FEATURE_SETS, make_feature_cube
from archivetool.analyses.layers.emap_forest.forest import create_forest
from archivetool.interfaces import Region
from archivetool.simulation.cubes.camera import BLUE_FOCUS_NM, RED_FOCUS_NM, make_camera
from archivetool.simulation.cubes.drawing import simulate_drawing
from archivetool.simulation.cubes.files import write_envi
from archivetool.sources.cubes import open_cube

SIZE_PX, BANDS = 256, 258


class CachedCube:
    """A cube that is computed once and then read from memory."""

    def __init__(self, cube):
        self.__dict__.update(vars(cube), list_blocks=cube.list_blocks)
        self.values = cube.read(Region(0, 0, cube.width, cube.height))

    def read(self, region):
        return self.values[:, region.y : region.y + region.height].copy()


def write_captures(directory, seed):
    """Write H1 (focused on blue), H2 (on red) and full-frame references, as in the paper."""
    drawing, camera = simulate_drawing(seed, SIZE_PX), make_camera(seed, SIZE_PX, BANDS)
    cubes = {
        "H1": camera.capture(drawing.reflectance, BLUE_FOCUS_NM),
        "H2": camera.capture(drawing.reflectance, RED_FOCUS_NM),
        "whiteReference": camera.capture_white(),
        "darkReference": camera.capture_dark(20),
    }
    for name, cube in cubes.items():
        write_envi(directory / f"{name}.hdr", cube, camera.wavelengths_nm)
    return drawing


def load_calibrated_cube(directory, *names, even_lighting=True):
    first, *others = (open_cube(directory / f"{name}.hdr") for name in names)
    guidance = LayerInputs(other_captures=others)
    return CachedCube(prepare_cube(first, guidance, correct_lighting=even_lighting).cube)


def compute_feature_matrix(cube, name):
    features = make_feature_cube(cube, FEATURE_SETS[name])
    return features.read(Region(0, 0, cube.width, cube.height)).reshape(features.bands, -1).T


def iterate_feature_sets(directory):
    cubes = {
        is_corrected: load_calibrated_cube(directory, "H2", "H1", even_lighting=is_corrected)
        for is_corrected in (False, True)
    }
    for name, feature_set in FEATURE_SETS.items():
        yield name, compute_feature_matrix(cubes[feature_set.even_lighting], name)


def predict_forest_map(pixels, labels, seed=0):
    flat = labels.ravel()
    forest = create_forest(seed).fit(pixels[flat > 0], flat[flat > 0])
    return forest.predict(pixels).reshape(labels.shape)
