import pytest

from pipeline.labels import label_captions
from pipeline.settings.templates import template_name


@pytest.mark.parametrize(
    ("caption", "template"),
    [
        ("Barack Obama.", "who"),
        ("The harbour on Monday.", "when"),
        ("A street in Paris.", "where"),
        ("A crowd at the Olympics.", "misc"),
        ("Mary Smith waved in Paris on Monday.", "who+when+where+context"),
        ("A red boat.", "none"),
    ],
)
def test_each_component_comes_from_its_entity_types_or_a_verb(caption, template):
    (labels,) = label_captions([caption], "en_core_web_sm")
    assert template_name(labels.template) == template
