"""The file extensions, in lower case, that a scan treats as images."""

RAW_SUFFIXES = frozenset(
    {"dng", "cr2", "cr3", "crw", "nef", "nrw", "arw", "sr2", "srf", "raf", "orf", "rw2", "rwl"}
    | {"pef", "srw", "3fr", "fff", "iiq", "mos", "mef", "mrw", "dcr", "kdc", "erf"}
)
"""Excludes `raw`, which names the data file of an ENVI cube."""
IMAGE_SUFFIXES = RAW_SUFFIXES.union(
    {"tif", "tiff", "btf", "tf8", "ptif", "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp"},
    {"jp2", "j2k", "j2c", "jpf", "jpx", "heic", "heif", "hif", "pdf"},
)
