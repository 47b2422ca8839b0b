"""How a setting is declared, read from text and checked."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from warehouse.errors import JoganicError, suggest
from warehouse.hashing import digest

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
    before: T | None = None,
    weights_of: str = "",
    other_values: bool = False,
) -> T:
    """Declare a field of a `Group`.

    `fingerprinted` is false if the setting cannot change a result, or if its stage tracks it as an input.
    `before` is the value that data stored without this setting was made with. Every new setting needs one.
    `weights_of` names the feature whose encoder this setting locates.
    With `other_values`, the stage also accepts some values that are not among the `choices`.
    """
    limits = {"choices": choices, "other_values": other_values, "minimum": minimum, "maximum": maximum}
    uses = {"fingerprinted": fingerprinted, "before": before, "weights_of": weights_of}
    return dataclasses.field(default=default, metadata={"description": description, **limits, **uses})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def shown(value: object) -> str:
    """Return a value as the user would type it."""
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

    # The settings that need not be in a store's name, since the items' keys or the model's identity cover them.
    not_in_store_name: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            rules = field.metadata
            if rules["choices"] and value not in rules["choices"] and not rules["other_values"]:
                raise JoganicError(f"{flag(field.name)} cannot be {value!r}. {suggest(value, rules['choices'])}")
            if isinstance(value, float) and not math.isfinite(value):
                raise JoganicError(f"{flag(field.name)} must be a finite number, not {value}.")
            if rules["minimum"] is not None and value < rules["minimum"]:
                raise JoganicError(f"{flag(field.name)} must be at least {rules['minimum']}, not {value}.")
            if rules["maximum"] is not None and value > rules["maximum"]:
                raise JoganicError(f"{flag(field.name)} must be at most {rules['maximum']}, not {value}.")

    def fingerprinted(self) -> dict[str, Any]:
        """Return the settings that decide a result. One at its `before` value is left out, as it is in older data."""
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.metadata["fingerprinted"] and getattr(self, field.name) != field.metadata["before"]
        }

    def store_name(self, *identity: object) -> str:
        """Return the name of the item store for these settings and a model of this `identity`."""
        values = {name: value for name, value in self.fingerprinted().items() if name not in self.not_in_store_name}
        return digest(*identity, values) if values else digest(*identity)
