"""The JSON Schema for editors, and the reference page, against the reader."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

DOCS = Path(__file__).resolve().parents[2] / "docs"
SCHEMA = json.loads((DOCS / "inlade.schema.json").read_text())
PAGE = (DOCS / "reference/project-file.md").read_text()
EVERY_KEY = Path(__file__).with_name("every_key.yaml").read_text(encoding="utf-8")
KEYS = {key for shape in [SCHEMA, *SCHEMA["$defs"].values()] for key in shape.get("properties", ())}
EXAMPLES = re.findall(r"^```yaml\n(.*?)^```", PAGE, re.M | re.S)


def schema_errors(text):
    # Through JSON, as in an editor: the key null becomes text.
    data = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(data)]


def test_the_schema_is_current():
    script = DOCS.parent / "scripts" / "project_schema.py"
    generated = subprocess.run([sys.executable, script], capture_output=True, check=True).stdout
    assert json.loads(generated) == SCHEMA, "Run scripts/project_schema.py > docs/inlade.schema.json."
    Draft202012Validator.check_schema(SCHEMA)


def test_the_sample_has_every_key_and_fits_the_schema():
    assert KEYS - set(re.findall(r"(\w+):", EVERY_KEY)) == set()
    assert schema_errors(EVERY_KEY) == []


def test_the_page_has_a_row_for_every_key():
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", PAGE, re.M))
    assert KEYS - set(re.findall(r"`(\w+)`", first_cells)) == set()


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_of_the_page_are_sound(project, example):
    if not re.search("^version:", example, re.M):
        example = f"version: 1\nconnections: {{shop: shop.db}}\n{example}"
    found = project(example)
    assert found.problems == ()
    assert found.imports or len(found.connections) > 1
    assert schema_errors(example) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("version: 1", "version: 2"),
        ("include: []", "jobs: {}"),
        ("    into: shop.warehouse\n", ""),
        ("mode: insert", "mode: merge"),
        ("writers: 2", "writers: 0"),
        ("pick: newest", "pik: newest"),
        ("internal: false", "internal: true"),
        ("internal: false", "internal: null"),
        ("returns: id", "return: id"),
        ("max: 10%", "max: some"),
        ("lock_timeout: 2m", "timeout: 2m"),
        ("hooks:row", "hooks.row"),
    ],
)
def test_schema_and_reader_refuse_the_same_mistakes(project, right, wrong):
    text = EVERY_KEY.replace(right, wrong)
    assert schema_errors(text)
    assert project(text).problems
