"""Keep results from being readable by more users than their masters are."""

import stat
from pathlib import Path

from archivetool.records.sidecar import Source
from archivetool.uris import convert_uri_to_path

ALL_PERMISSIONS = 0o7777


def compute_result_masks(
    source: Source, sidecar_path: Path, results_root: Path, results_group_id: int
) -> tuple[int, int]:
    """Return the masks for an object's files, and for their directory, which shows their names."""
    if not (master := convert_uri_to_path(source.uri)):
        return ALL_PERMISSIONS, ALL_PERMISSIONS
    if source.missing or not master.exists():  # the files stay as private as they were
        if not sidecar_path.exists():
            return ALL_PERMISSIONS, ALL_PERMISSIONS
        return _compute_mask(sidecar_path, sidecar_path, results_group_id), ALL_PERMISSIONS
    mask = _compute_mask(master, results_root, results_group_id)
    is_shared = sidecar_path.parent == results_root or results_root.is_relative_to(master.parent)
    if mask == ALL_PERMISSIONS or is_shared:
        return mask, ALL_PERMISSIONS
    return mask, _compute_mask(master.parent, results_root, results_group_id)


def _compute_mask(path: Path, results_root: Path, results_group_id: int) -> int:
    """Return the mode bits that files derived from `path` may have.

    The group or others lose their bits unless they can read `path` and search the directories
    above it. Directories that also contain `results_root` restrict both alike, and are skipped.
    """
    path, results_root, mask = path.resolve(), results_root.resolve(), ALL_PERMISSIONS
    directories = [parent for parent in path.parents if not results_root.is_relative_to(parent)]
    for component in (path, *directories):
        status = component.stat()
        other_bit = stat.S_IROTH if component is path else stat.S_IXOTH
        if not status.st_mode & other_bit:
            mask &= ~stat.S_IRWXO
            if status.st_gid != results_group_id or not status.st_mode & (other_bit << 3):
                mask &= ~stat.S_IRWXG
    return mask


def restrict_permissions(path: Path, mask: int) -> None:
    """Clear the mode bits of `path` that `mask` lacks, if `path` exists."""
    if path.exists() and (mode := stat.S_IMODE(path.stat().st_mode)) & ~mask:
        path.chmod(mode & mask)
