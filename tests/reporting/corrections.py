from archivetool.pipeline.user_data.correction_import import import_corrections
from archivetool.pipeline.user_data.listed_objects import ListedObjects
from archivetool.storage.corrections import get_lines
from archivetool.storage.user_data import open_user_data


def read_corrections(store, table):
    """Return the lines that importing `table` would store, by object id."""
    with open_user_data(store, in_memory=True) as user_data:
        import_corrections(table, store, ListedObjects(user_data, {}))
        return {
            fact.object_id: get_lines(fact) for fact in user_data.find_facts("kind = 'correction'")
        }
