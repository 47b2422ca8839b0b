"""The forms of a place such as "City Hall, Tulsa, Oklahoma, United States"."""

import re
from collections.abc import Iterator

_ABBREVIATED = (
    "Alabama Ala.,Arizona Ariz.,Arkansas Ark.,California Calif.,Colorado Colo.,Connecticut Conn.,Delaware Del.,"
    "Florida Fla.,Georgia Ga.,Illinois Ill.,Indiana Ind.,Kansas Kan.,Kentucky Ky.,Louisiana La.,Maryland Md.,"
    "Massachusetts Mass.,Michigan Mich.,Minnesota Minn.,Mississippi Miss.,Missouri Mo.,Montana Mont.,Nebraska Neb.,"
    "Nevada Nev.,New Hampshire N.H.,New Jersey N.J.,New Mexico N.M.,New York N.Y.,North Carolina N.C.,"
    "North Dakota N.D.,Oklahoma Okla.,Oregon Ore.,Pennsylvania Pa.,Rhode Island R.I.,South Carolina S.C.,"
    "South Dakota S.D.,Tennessee Tenn.,Vermont Vt.,Virginia Va.,Washington Wash.,West Virginia W.Va.,Wisconsin Wis.,"
    "Wyoming Wyo."
)
STATES = {name: short for name, _, short in (each.rpartition(" ") for each in _ABBREVIATED.split(","))}
_COUNTRY = {"united states", "united states of america", "usa", "us", "u.s.", "u.s.a."}
_AFTER_TOWN = re.compile(rf"[a-z], (?:({'|'.join(map(re.escape, STATES.values()))})|(?:{'|'.join(STATES)})(?=[,.]))")


def in_style(place: str, style: str) -> str:
    """As `--place-style` describes. Outside the United States, only `local` has an effect: the last part goes."""
    parts = place.split(", ")
    if style not in ("state", "ap", "local"):
        return place
    if is_american := len(parts) > 1 and parts[-1].lower() in _COUNTRY:
        parts.pop()
    if len(parts) > 1 and style == "ap" and (is_american or parts[-1] != "Georgia"):
        parts[-1] = STATES.get(parts[-1], parts[-1])
    return ", ".join(parts[:-1] if len(parts) > 1 and style == "local" else parts)


def styles_in(caption: str) -> Iterator[str]:
    return ("ap" if match[1] else "state" for match in _AFTER_TOWN.finditer(caption))
