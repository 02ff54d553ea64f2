"""Writing a first project file from a database and a folder of feeds."""
