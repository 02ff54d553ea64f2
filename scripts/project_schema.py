"""Prints docs/inlade.schema.json from the definitions of the project file's keys."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from inlade.project.sections.root import OWN_KEY_PREFIX, FileShape


class AsTyped(GenerateJsonSchema):
    """Describes what users type, not the Python values that stand for a key left out."""

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def dict_schema(self, schema: Any) -> dict[str, Any]:
        # A map whose lines are all commented out is null.
        return super().dict_schema(schema) | {"type": ["object", "null"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def project_schema() -> dict[str, Any]:
    schema = FileShape.model_json_schema(schema_generator=AsTyped)
    for definition in schema["$defs"].values():
        del definition["title"]
    own_keys = {f"^{OWN_KEY_PREFIX}": {"description": "Not read. A place for anchors."}}
    return {
        "$schema": AsTyped.schema_dialect,
        **schema,
        "title": "inlade.yaml",
        "patternProperties": own_keys,
    }


if __name__ == "__main__":
    print(json.dumps(project_schema(), indent=2))
