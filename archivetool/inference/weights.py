"""Weights files: safetensors whose metadata names the model that they are for."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from archivetool.errors import UsageError

BUNDLED_WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str
    metadata: dict[str, str]

    @property
    def model(self) -> str:
        return self.metadata["model"]


def read_weights(path: Path) -> Weights:
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise UsageError(f"{path}: not readable as a safetensors weights file ({error})") from error
    if "model" not in metadata:
        raise UsageError(f"{path}: metadata has no `model` key; use weights that archivetool wrote")
    return Weights(path, digest, metadata)


def find_user_weights(model: str, paths: Iterable[Path]) -> Weights | None:
    """Return the weights among `paths` that are for `model`, if any."""
    matches = [weights for weights in map(read_weights, paths) if weights.model == model]
    if len({weights.sha256 for weights in matches}) > 1:
        names = " and ".join(str(weights.path) for weights in matches)
        raise UsageError(f"{names} are all weights for {model}; give one of them")
    return matches[0] if matches else None


def select_weights(model: str, paths: Iterable[Path]) -> Weights:
    return find_user_weights(model, paths) or read_weights(
        BUNDLED_WEIGHTS_DIRECTORY / f"{model}.safetensors"
    )


def select_initial_weights(model: str, initial_path: Path | None, output_path: Path) -> Weights:
    """Return the weights that fine-tuning starts from: `initial_path`, else the bundled ones."""
    weights = read_weights(initial_path) if initial_path else select_weights(model, ())
    if weights.model != model:
        raise UsageError(f"--weights {initial_path}: expected model {model}, found {weights.model}")
    if weights.path.resolve() == output_path.resolve():
        raise UsageError(
            f"--out {output_path} would overwrite the initial weights; choose another path"
        )
    return weights
