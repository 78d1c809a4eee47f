"""What every spec and result is built on, and the two errors that users see."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, ValidationError

_MOST_ERRORS_READ = 100


def _stop_at_first_error(schema: object) -> None:
    """pydantic otherwise collects an error for every item of a list, and a damaged file has millions."""
    if isinstance(schema, dict):
        if schema.get("type") in ("tuple", "list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            _stop_at_first_error(part)


class Frozen(BaseModel):
    """Immutable and hashable, so that it can key a cache or cross to the worker."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        if not cls.__pydantic_complete__:
            _stop_at_first_error(schema)
        return schema


def saved_as(key: str) -> Any:
    """For a field that has another name in run files."""
    return Field(validation_alias=key, serialization_alias=key)


class Refusal(ValueError):
    """The request cannot be met as it stands. The message names the cause."""


class MeasurementError(RuntimeError):
    """A valid request gave no trustworthy number: a wrong result, a fault or a time-out."""


class Fault(RuntimeError):
    """The user's code broke the CUDA context, so the worker must be replaced."""


def explain(error: Exception) -> str:
    """One readable line for an error, without pydantic's links and type codes."""
    if not isinstance(error, ValidationError):
        return str(error)
    if error.error_count() > _MOST_ERRORS_READ:
        return f"{error.error_count():,} values are wrong or unknown"
    causes = []
    for problem in error.errors(include_url=False):
        text = problem["msg"].removeprefix("Value error, ")
        field = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "value_error" or not field:
            causes.append(text)
        elif problem["type"] == "missing":
            causes.append(f"{field} is missing")
        elif problem["type"] in ("too_short", "too_long"):
            limits = problem["ctx"]
            bound = f"at least {limits['min_length']}" if "min_length" in limits else f"at most {limits['max_length']}"
            causes.append(f"{field}: give {bound}")
        else:
            causes.append(f"{field} = {problem['input']!r:.40}: {text[0].lower()}{text[1:]}")
    return "; ".join(list(dict.fromkeys(causes))[:3])
