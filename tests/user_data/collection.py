"""A collection of tiny masters, with a cheap stand-in for the models and an in-process executor."""

import os
from concurrent.futures import Future

import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

import archivetool
from archivetool.analyses.chain_lines import ChainLineAnalysis
from archivetool.analyses.scale_detection import ScaleDetection, ScaleFeatures
from archivetool.batch.executors import Executor
from archivetool.interfaces import AnalysisResult
from archivetool.records.chain_lines import ChainLine, ChainLines
from archivetool.storage.result_store import ResultStore

SHAPE = (40, 240)
DETECTED_XS = (20, 133)


def create_pixels(seed):
    return np.random.default_rng(seed).integers(0, 256, SHAPE, np.uint8)


def analyse_cheaply(analysis, image, context):
    """Return the corrected lines or fixed ones, and a mask that depends on the pixels."""
    segments = context.corrected_lines
    if segments is None:
        segments = [(x, 0, x, SHAPE[0] - 1) for x in DETECTED_XS]
    if context.sidecar.source.reflected_view:
        context.open_reflected_view().close()
    record = ChainLines(
        lines=[
            ChainLine(start=line[:2], end=line[2:], points=[line[:2], line[2:]], confidence=1)
            for line in segments
        ],
        orientation="vertical",
        intervals_px=np.diff([line[0] for line in segments]).tolist(),
        corrected=context.corrected_lines is not None,
        mask="chain-lines.png",
    )
    return AnalysisResult(record, {record.mask: image.read(grey=True) > 127})


class InlineExecutor(Executor):
    remaining_task_count = None
    """If set, the task after this many raises KeyboardInterrupt once it has run."""

    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        if InlineExecutor.remaining_task_count is not None:
            InlineExecutor.remaining_task_count -= 1
            if InlineExecutor.remaining_task_count < 0:
                raise KeyboardInterrupt
        return future

    def count_workers(self):
        return 1

    def close(self):
        pass


def install_stand_ins(monkeypatch):
    no_ruler = AnalysisResult(ScaleFeatures(ruler=None, sheet_outline=[]))
    monkeypatch.setattr(ChainLineAnalysis, "analyse", analyse_cheaply)
    monkeypatch.setattr(ScaleDetection, "analyse", lambda *_: no_ruler)
    monkeypatch.setattr(
        "archivetool.batch.scanning.create_executor", lambda *_, **__: InlineExecutor()
    )


class Collection:
    def __init__(self, root):
        self.root, self.directory = root, root / "prints"
        self.store = ResultStore(root / "out")

    def get_path(self, name):
        (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_master(self, name, *seeds, comment=None):
        path = self.get_path(name)
        path.unlink(missing_ok=True)
        if path.suffix == ".tif":
            with tifffile.TiffWriter(path) as file:
                for seed in seeds:
                    file.write(create_pixels(seed))
        else:
            text = PngImagePlugin.PngInfo()
            text.add_text("Comment", comment or "")
            Image.fromarray(create_pixels(*seeds)).save(path, pnginfo=text, compress_level=0)
        return path

    def rename(self, old_name, new_name):
        os.rename(self.get_path(old_name), self.get_path(new_name))

    def write_table(self, name, *lines):
        (path := self.root / name).write_text("".join(f"{line}\n" for line in lines))
        return path

    def write_corrections(self, name, **x_by_file):
        rows = (f"{file},{x},0,{x},39" for file, x in x_by_file.items())
        return self.write_table(name, "file,x0,y0,x1,y1", *rows)

    def scan(self, **options):
        options = {"only": "chain-lines", "previews": False} | options
        return archivetool.scan(self.directory, self.store.root, **options)

    def detect(self, file_name, **options):
        options = {"only": "chain-lines", "previews": False} | options
        return archivetool.detect(self.get_path(file_name), self.store.root, **options)

    def read(self, name):
        return self.store.read(f"{self.directory.name}/{name}")

    def get_shelfmark(self, name):
        return self.read(name).metadata.get("shelfmark")

    def get_dpi(self, name):
        px_per_mm = self.read(name).source.px_per_mm
        return px_per_mm and round(px_per_mm * 25.4)

    def get_corrected_x(self, name):
        record = self.read(name).chain_lines
        return record.lines[0].start[0] if record.corrected else None

    def dump_present_sidecars(self):
        """Return the sidecars of the present masters, without the times of their analyses."""
        times = {"provenance": {"__all__": {"time", "seconds"}}}
        return {
            sidecar.id: sidecar.model_dump(exclude=times)
            for sidecar in self.store.iter_sidecars()
            if not sidecar.source.missing
        }
