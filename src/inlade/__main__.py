"""Lets `python -m inlade` stand for the `inlade` command."""

from inlade.cli import main

if __name__ == "__main__":
    main()
