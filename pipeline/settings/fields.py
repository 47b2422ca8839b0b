"""How a setting is declared, read from text and checked."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, TypeVar

from warehouse.errors import JoganicError, suggest

T = TypeVar("T")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def setting(
    default: T,
    description: str,
    *,
    choices: tuple[str, ...] = (),
    minimum: float | None = None,
    maximum: float | None = None,
    fingerprinted: bool = True,
) -> T:
    """A field of a `Group`. One that cannot change a result, or is tracked another way, is not `fingerprinted`."""
    rules = {"choices": choices, "minimum": minimum, "maximum": maximum, "fingerprinted": fingerprinted}
    return dataclasses.field(default=default, metadata={"description": description, **rules})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def shown(value: object) -> str:
    """A value as the user would type it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse(field: dataclasses.Field[Any], value: object) -> Any:
    """Convert what the user typed to the type of the setting's default."""
    kind: type = type(field.default)
    text = str(value).strip()
    try:
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        expected = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise JoganicError(f"{flag(field.name)} takes {expected}, not {text!r}.") from None


@dataclass(frozen=True, kw_only=True)
class Group:
    """The settings of one stage. Names are unique across groups, since each is also a flag."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rules = getattr(self, field.name), field.metadata
            if rules["choices"] and value not in rules["choices"]:
                raise JoganicError(f"{flag(field.name)} cannot be {value!r}. {suggest(value, rules['choices'])}")
            if isinstance(value, float) and not math.isfinite(value):
                raise JoganicError(f"{flag(field.name)} must be a finite number, not {value}.")
            if rules["minimum"] is not None and value < rules["minimum"]:
                raise JoganicError(f"{flag(field.name)} must be at least {rules['minimum']}, not {value}.")
            if rules["maximum"] is not None and value > rules["maximum"]:
                raise JoganicError(f"{flag(field.name)} must be at most {rules['maximum']}, not {value}.")

    def fingerprinted(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.metadata["fingerprinted"]}
