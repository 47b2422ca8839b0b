"""The seam between drafting and writing. A writer is given briefs and returns text; it checks and ranks nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pipeline.subjects.evidence import Known
from pipeline.subjects.names import Span
from pipeline.subjects.people import Story
from pipeline.subjects.ranker import NOBODY
from pipeline.subjects.scene import Action, Scene
from pipeline.writers.cache import SampleFeatures
from warehouse.items.labels import COMPONENTS, Template

STORY, VISION_MODEL = "the story", "the vision model"


class Part(NamedTuple):
    """A stretch of a caption, with where it comes from. Spaces and commas between two parts have no kind."""

    text: str
    kind: str = ""  # who, title, action, event, where, when, context or credit
    source: str = ""  # such as "the tags" or "the story"; a blank has none
    sentence: str | None = None  # the story's sentence, if that is the source


def joined(parts: Sequence[Part]) -> str:
    return "".join(part.text for part in parts)


class Subject(NamedTuple):
    """Whom a caption is of."""

    option: int = NOBODY  # the index in the story's people of the first of them, or else NOBODY or STRANGER
    parts: tuple[Part, ...] = ()  # their names and titles, ready to open a sentence
    people: tuple[Known, ...] = ()
    is_plural: bool = False
    is_given: bool = False  # whether a caption must open with `parts`
    probability: float = 1.0


@dataclass(frozen=True)
class Brief:
    """All that a writer is told about one caption."""

    story: Story
    features: SampleFeatures  # the photo's and the article's
    passages: list[Span] = field(default_factory=list)  # of the story, the most like the photo first
    scene: Scene = field(default_factory=Scene)
    subject: Subject = field(default_factory=Subject)
    facts: Mapping[str, Part] = field(default_factory=dict)  # the event, where and when that are known, as phrases
    noted_action: Action | None = None  # from the photographer's note
    context: Sequence[str] = ()  # sentences of the story that could say why the photo matters, the best first
    template: Template | None = None  # None leaves the components to the writer
    max_characters: int = 0  # 0 sets no limit
    for_editor: bool = False  # an editor gets blanks for what is not known, where a table gets no words

    def allows(self, component: str) -> bool:
        return self.template is None or self.template[COMPONENTS.index(component)]

    @property
    def supplied(self) -> list[str]:
        """Return the components whose words were given."""
        given = {*self.facts, "who"} if self.subject.is_given else set(self.facts)
        return [component for component in COMPONENTS if component in given]

    @property
    def asked(self) -> set[str]:
        """Return the components that the caption should have."""
        in_template = [component for component in COMPONENTS if self.template and self.allows(component)]
        return {*in_template, *self.supplied}


class Written(NamedTuple):
    text: str
    parts: tuple[Part, ...] = ()  # if the writer knows them
    mean_log_prob: float | None = None
    is_finished: bool = True  # false if it was cut at the length limit
    alpha: list[float] | None = None  # the weights of the five components that guided it


class Writer(Protocol):
    follows_subject: bool  # whether it writes of a subject who is only likely, and not given

    def write(self, briefs: Sequence[Brief], count: int) -> list[list[Written]]:
        """Return up to `count` captions for each brief. The first is the writer's plain answer, and others vary it."""
