"""Spells a message for a project file."""

from inlade.messages import Interface, spell


def with_project_keys(message: str) -> str:
    return spell(message, Interface.PROJECT)
