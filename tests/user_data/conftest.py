import pytest

from tests.user_data.collection import Collection, install_stand_ins


@pytest.fixture
def collection(tmp_path, monkeypatch):
    """Three masters, named 1.png to 3.png after their seeds."""
    install_stand_ins(monkeypatch)
    collection = Collection(tmp_path)
    for seed in (1, 2, 3):
        collection.write_master(f"{seed}.png", seed)
    return collection


@pytest.fixture
def table(collection):
    return collection.write_table("box.csv", "file,shelfmark,dpi", "1.png,A,100", "2.png,B,133")
