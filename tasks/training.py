"""The task TrainDecoder."""

from contextlib import suppress
from pathlib import Path

from pipeline import disk_estimates as disk
from pipeline.features.registry import FEATURES, cache_versions_read
from pipeline.runtime.workspace import Workspace
from pipeline.settings.plugins import DECODERS
from pipeline.settings.presets import PRESETS
from pipeline.writers.kinds import decoder_kind
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures, EmbedEntities, EncodeArticles
from tasks.ingest import Ingest
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, Recipe, Trained, WorkSummary
from warehouse.tables.schemas import CURVES, RUNS
from warehouse.trained.names import find_run, is_listed, new_run_name, use_run
from warehouse.trained.runs import RunFolder, tokenizer_path


class TrainDecoder(Stage[Trained]):
    """Train a decoder on the cached features of the train and val samples."""

    version = 3
    upstream = (BuildFeatures,)
    publishes = (RUNS, CURVES)
    resumable = True
    kept_fraction = 1 / disk.TRAINING_COPIES
    groups = ("decoder", "training")

    def check(self) -> None:
        if self.settings.selection.run:
            raise JoganicError("--run applies a finished run and trains nothing. To train from it, use --warm-start.")
        decoder_kind(self.settings.decoder.decoder).check(self.settings)
        if self.warm_start:
            self.warm_start.refuse_if_retracted("be a warm start")

    @property
    def warm_start(self) -> RunFolder | None:
        name = self.settings.training.warm_start
        return find_run(self.data, name) if name else None

    def inputs(self) -> dict[str, str]:
        build = self.of(BuildFeatures)
        reads_photos = any(FEATURES[name].key_column == "photo_key" for name in self.settings.decoder.input_names)
        return {
            "train and val samples": build.digests["training" if reads_photos else "training without photos"],
            "warm start": self.warm_start.card.weights if self.warm_start else "",
            **cache_versions_read(build, self.settings),
            **DECODERS.stamps(self.settings.decoder.decoder),
        }

    def find_substitute(self, recipe: Recipe) -> Output[Trained] | None:
        """Return the run that `--warm-start PRESET` now means, if an earlier use of the same command made it.

        Otherwise each repeat of that command would train a new run from the last.
        """
        if not self.warm_start or self.given.get("warm_start") not in PRESETS:
            return None
        for run in self.data.outputs(self.task_family):
            own_start = run.recipe.inputs["warm start"]
            if run.folder == self.warm_start.path and own_start:
                return run if run.recipe == recipe.with_inputs(recipe.inputs | {"warm start": own_start}) else None
        return None

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_training(self.settings)

    def work(self, workspace: Workspace) -> WorkSummary[Trained]:
        from pipeline.training.stage import train_decoder

        name = new_run_name(self.data, self.settings.build.preset, self.recipe().fingerprint)
        knowledge = self.clone(EmbedEntities).knowledge() if "entities" in self.settings.decoder.input_names else None
        tokenizer = tokenizer_path(self.of(EncodeArticles).folder)
        return train_decoder(
            workspace, name, self.of(BuildFeatures), self.of(Ingest).folder, tokenizer, knowledge, self.warm_start
        )

    def publish(self, output: Output[Trained]) -> None:
        super().publish(output)
        use_run(self.data, output, trial=self.is_trial)

    def reused(self, output: Output[Trained]) -> None:
        """Make it the newest run, as it should be again after a rollback of the captions or of a setting."""
        with suppress(PermissionError):
            use_run(self.data, output, trial=self.is_trial)

    def is_published(self, output: Output[Trained]) -> bool:
        return is_listed(self.data, output, trial=self.is_trial) and super().is_published(output)
