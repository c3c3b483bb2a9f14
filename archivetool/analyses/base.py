"""The base class of every analysis, and the context that the pipeline passes to it."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from archivetool.analyses.presenter import Presenter
from archivetool.errors import ModelLoadError, UsageError
from archivetool.interfaces import AnalysisResult, Image
from archivetool.options import Options
from archivetool.records.base import Record
from archivetool.records.sidecar import Provenance, Recipe, Sidecar, get_sidecar_key

if TYPE_CHECKING:
    from archivetool.analyses.layers import LayerRequest

type Segment = tuple[float, float, float, float]


@dataclass
class AnalysisContext:
    """What an analysis knows about an object besides its pixels."""

    sidecar: Sidecar
    """The sidecar in progress. It holds the records of the analysis's dependencies."""
    previous_sidecar: Sidecar | None = None
    results: dict[str, AnalysisResult] = field(default_factory=dict)
    """The results that this run has produced so far, by sidecar key."""
    corrected_lines: tuple[Segment, ...] | None = None
    is_correction_outdated: bool = False
    open_reflected_view: Callable[[], Image] | None = None
    layer_request: LayerRequest | None = None
    read_stored_image: Callable[[str], bytes | None] = lambda name: None
    """Returns the encoded image that the stored sidecar names, or None if it does not exist."""


class Analysis[InputT, RecordT: Record](ABC):
    """Turns an opened object into a record and named images. It opens no file.

    An instance serves any number of objects, and loads its models through `get_model`.
    Importing a subclass and computing its recipe must not import torch, NumPy or OpenCV.
    """

    name: ClassVar[str]
    """The name in `--only`. The sidecar key has an underscore for each hyphen."""
    version: ClassVar[int]
    """Raise it when a code change alters results, so that scans redo them."""
    record_type: ClassVar[type[Record]]
    presenter_type: ClassVar[type[Presenter] | None] = None
    object_kind: ClassVar[Literal["image", "cube"]] = "image"
    dependencies: ClassVar[tuple[str, ...]] = ()
    """The names of the analyses whose records this one reads. They run first, and a change of
    their recipe makes this analysis stale."""
    methods: ClassVar[tuple[str, ...]] = ()
    """The values that `--method` accepts. The first is the default."""
    models: ClassVar[tuple[str, ...]] = ()
    """The models that a `--weights` file can replace."""
    reads_full_resolution: ClassVar[bool] = False
    is_default: ClassVar[bool] = True
    """If false, it runs only when `--only` names it."""
    is_auxiliary: ClassVar[bool] = False
    """If true, it runs whatever `--only` selects, and has no provenance entry."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @classmethod
    def get_key(cls) -> str:
        return get_sidecar_key(cls.name)

    @abstractmethod
    def analyse(self, subject: InputT, context: AnalysisContext) -> AnalysisResult[RecordT]:
        """Return the record and the images of `subject`, in pixel units."""

    def check_inputs(self, subject: InputT, context: AnalysisContext) -> None:  # noqa: B027
        """Raise if `subject` cannot be analysed with these options. It reads no pixels."""

    def finalize(self, record: RecordT, context: AnalysisContext) -> None:  # noqa: B027
        """Update `record` in place, once `context.sidecar.source.px_per_mm` is settled.

        It is called whenever the sidecar holds this analysis's record, even if the analysis did
        not run. Images that it renders again go into `context.results`.
        """

    def get_model[ModelT](self, loader: Callable[[Options], ModelT]) -> ModelT:
        """Return `loader(self.options)`, which is called once per process and recipe."""
        return _load_model(loader, self.options, self.recipe.model_dump_json())

    @cached_property
    def recipe(self) -> Recipe:
        """Everything in `options` that determines the result."""
        return self.create_recipe()

    def create_recipe(self) -> Recipe:
        return Recipe(version=self.version, method=self.methods[0] if self.methods else self.name)

    def get_object_recipe(self, context: AnalysisContext) -> Recipe:
        """Return `recipe` extended with the inputs that are specific to this object."""
        digests = {
            name: _hash_recipe(context.sidecar.provenance[get_sidecar_key(name)])
            for name in self.dependencies
            if get_sidecar_key(name) in context.sidecar.provenance
        }
        return self.recipe.model_copy(update={"options": self.recipe.options | digests})

    def is_stale(self, context: AnalysisContext) -> bool:
        """Return whether the stored record differs from what `analyse` would produce."""
        provenance = context.sidecar.provenance.get(self.get_key())
        if not provenance or not provenance.matches(self.get_object_recipe(context)):
            return True
        record = self.get_record(context.sidecar)
        return self.options.force or (self.options.previews and not self.has_previews(record))

    def has_previews(self, record: RecordT | None) -> bool:
        """Return false if `record` lacks images because it was made with `--no-previews`."""
        return bool(getattr(record, "preview", True))

    @classmethod
    def get_record(cls, sidecar: Sidecar) -> RecordT | None:
        return getattr(sidecar, cls.get_key(), None)

    def set_record(self, sidecar: Sidecar, record: RecordT) -> None:
        setattr(sidecar, self.get_key(), record)


@lru_cache(maxsize=8)
def _load_model(loader: Callable[[Options], Any], options: Options, recipe_json: str) -> Any:
    """`recipe_json` is part of the cache key, because a weights file can change under its path."""
    try:
        return loader(options)
    except UsageError as error:
        raise ModelLoadError(str(error)) from error


def _hash_recipe(provenance: Provenance) -> str:
    text = provenance.model_dump_json(include={*Recipe.model_fields})
    return hashlib.sha256(text.encode()).hexdigest()[:16]
