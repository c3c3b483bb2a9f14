"""Import what users give into the user-data store, and resolve it for each object."""
