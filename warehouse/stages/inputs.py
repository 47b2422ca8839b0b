"""The outputs that a build or run stands on. They are found by their digests, so any with the same result will do."""

from collections.abc import Collection

from warehouse.hashing import digest
from warehouse.stages.manifest import Build, Output

VECTORS, PREDICTOR = "TrainWikipedia2Vec", "TrainEntityPredictor"


def _best_last(outputs: Collection[Output]) -> list[Output]:
    return sorted(outputs, key=lambda each: (each.is_found(), each.finished))


def inputs_of(build: Output[Build], outputs: Collection[Output]) -> dict[str, list[Output]]:
    """For each stage that it joined, the outputs that have what it read. The one in use is last."""
    found = {}
    for stage in {name.partition(".")[0] for name in build.recipe.inputs}:
        fits = [
            each
            for each in outputs
            if each.recipe.stage == stage
            and all(build.recipe.inputs.get(f"{stage}.{name}") == value for name, value in each.digests.items())
            and each.stores.items() <= build.stores.items()
        ]
        found[stage] = _best_last(fits)
    return found


def knowledge_digest(vectors: Output, predictor: Output) -> str:
    return digest(vectors.digests, predictor.digests)


def knowledge_outputs(wanted: str, outputs: Collection[Output]) -> list[Output]:
    """The vectors with this `knowledge_digest`, then each predictor that goes with them; or nothing."""
    predictors = _best_last([each for each in outputs if each.recipe.stage == PREDICTOR])
    for vectors in reversed(_best_last([each for each in outputs if each.recipe.stage == VECTORS])):
        if fits := [each for each in predictors if knowledge_digest(vectors, each) == wanted]:
            return [vectors, *fits]
    return []
