"""What a stage tells the later ones. The type is also the output's role, by which gc decides what to keep."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Details:
    """Of a stage that prepares part of a build, and has nothing to tell."""

    role: ClassVar[str] = "prepared"


@dataclass(frozen=True)
class Ingested(Details):
    role = "records"
    root: str  # the folder or archive in which photos' relative paths are looked up
    benchmark: str  # `GoodNews`, `NYTimes800k`, or empty


@dataclass(frozen=True)
class Encoded(Details):
    role = "feature"
    encoder: str  # a digest of the model's weights


@dataclass(frozen=True)
class Build(Details):
    role = "build"
    build: str  # its name in the tables
    articles: int
    splits: dict[str, int]  # the number of samples in each
    reasons: dict[str, int]  # the number of rejects for each
    encoders: dict[str, str]  # by feature, as in `Encoded`
    ingested: str  # the name of Ingest's output folder


@dataclass(frozen=True)
class Trained(Details):
    role = "run"
    run: str
    seconds_an_epoch: float


@dataclass(frozen=True)
class Derived(Details):
    """Of scores and documents, which are kept for as long as all that they were made from."""

    role = "result"


@dataclass(frozen=True)
class Drafted(Derived):
    role = "drafts"
    run: str  # the name in the tables, with any changed decoding settings
    trained: str  # the trained run's own name


ROLES = {kind.role: kind for kind in (Details, Ingested, Encoded, Build, Trained, Derived, Drafted)}
