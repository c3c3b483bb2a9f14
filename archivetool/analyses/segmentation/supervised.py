"""The default method: the trained layout and ink models."""

from archivetool.analyses.segmentation.ink.segmenter import InkSegmenter
from archivetool.analyses.segmentation.layout.detector import LayoutDetector
from archivetool.options import Options


class SupervisedSegmenter:
    def __init__(self, options: Options) -> None:
        self.detect_layout = LayoutDetector(options).detect
        self.segment_ink = InkSegmenter(options).segment
