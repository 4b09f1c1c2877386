"""The published JSON Schema of the reports, and a closed copy that notices an undescribed field."""

import json
from functools import cache

import jsonschema_rs
from support import ROOT

PUBLISHED = json.loads((ROOT / "resources/schemas/report.schema.json").read_text())


def closed(schema, is_whole_value=False):
    """A part that others extend stays open; only the schema of a whole value can be closed."""
    schema = dict(schema)
    for keyword in {"properties", "$defs"} & schema.keys():
        is_value = keyword == "properties"
        schema[keyword] = {name: closed(each, is_value) for name, each in schema[keyword].items()}
    for keyword in {"allOf", "anyOf"} & schema.keys():
        schema[keyword] = [closed(each) for each in schema[keyword]]
    if "items" in schema:
        schema["items"] = closed(schema["items"], True)
    if is_whole_value:
        schema["unevaluatedProperties"] = False
    return schema


@cache
def validator(verb=None, strict=False):
    schema = dict(PUBLISHED)
    if verb:
        del schema["anyOf"]
        schema["$ref"] = f"#/$defs/{verb}"
    return jsonschema_rs.validator_for(closed(schema, True) if strict else schema)


def assert_described(verb, answer):
    """The report fits the schema, which describes every field of it."""
    for each in (validator(verb), validator(verb, strict=True), validator()):
        errors = [(error.instance_path, error.message[-200:]) for error in each.iter_errors(answer)]
        assert errors == []
    return answer
