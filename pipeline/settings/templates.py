"""Reading lists of names, templates and guidances as users type them."""

from warehouse.errors import JoganicError, suggest
from warehouse.items.labels import COMPONENTS, Template

AUTO = "auto"  # The decoder predicts which components a caption should have.
ORACLE = "oracle"  # The published caption's own components are used.


def names(text: str, known: tuple[str, ...], what: str, separator: str = ",") -> tuple[str, ...]:
    """Return the `known` names that a list such as `val,test` holds, in the order of `known`.

    An unknown name raises an error, in which `what` says what kind of name was expected, such as "a split".
    """
    given = [name.strip().lower() for name in text.split(separator) if name.strip()]
    for name in given:
        if name not in known:
            raise JoganicError(f"{name!r} is not {what}. {suggest(name, known)}")
    return tuple(name for name in known if name in given)


def template_of(guidance: str) -> Template:
    """Return a flag for each component, from text such as `who+when`. `none` asks for no component."""
    asked = names(guidance, (*COMPONENTS, "none"), "a component", "+")
    if not asked:
        raise JoganicError(f"{guidance!r} names no component. Write a template such as who+when.")
    return tuple(name in asked for name in COMPONENTS)


def template_name(template: Template) -> str:
    return "+".join(name for name, present in zip(COMPONENTS, template, strict=True) if present) or "none"


def guidance_name(guidance: str) -> str:
    """Return the one spelling of a guidance that the tables use."""
    guidance = guidance.strip().lower()
    return guidance if guidance in (AUTO, ORACLE) else template_name(template_of(guidance))
