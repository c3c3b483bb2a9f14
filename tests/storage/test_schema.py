import json
from importlib.resources import files

from archivetool.records.sidecar import Sidecar


def test_the_published_schema_is_that_of_the_records():
    published = json.loads(files("archivetool").joinpath("sidecar.schema.json").read_text())
    assert published == Sidecar.model_json_schema(), "run make schema"
