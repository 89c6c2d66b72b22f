"""Validation of a tool's arguments against a JSON schema that someone else wrote."""

import itertools
import logging
from collections.abc import Mapping
from typing import Any

MAX_ERRORS = 5

log = logging.getLogger(__name__)


def schema_error(schema: Mapping[str, Any]) -> str:
    """What is wrong with the schema itself, if anything."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, default=Draft202012Validator).check_schema(dict(schema))
    except SchemaError as error:
        return f"{'.'.join(map(str, error.path))}: {error.message}"
    return ""


def validation_errors(schema: Mapping[str, Any], values: dict[str, Any]) -> list[str]:
    """What is wrong with `values`. Nothing, if the schema is too broken to use."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    try:
        dialect = validators.validator_for(schema, default=Draft202012Validator)
        # With a registry of its own, it never fetches the address in a $ref.
        errors = dialect(schema, registry=Registry()).iter_errors(values)
        return [
            f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message[:200]}"
            for error in itertools.islice(errors, MAX_ERRORS)
        ]
    except Exception as error:  # noqa: BLE001 - a tool's schema can be wrong in any way
        log.warning("A tool's schema is not valid, so its arguments go unchecked: %s", error)
        return []
