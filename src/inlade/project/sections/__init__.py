"""One module for each section of the project file."""
