"""Drafts a build's samples from the feature cache. Each photo's drafts are an item, and are made only once."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from more_itertools import take

from pipeline.drafting.draft import PhotoDrafts, PhotoRequest, StoryRequest, Witnesses
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.workload import DraftRow, Workload, witnesses_of, write_drafts
from pipeline.features.registry import FEATURES, cache_versions_read
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings
from pipeline.settings.of_run import changed_decoding, variant_name
from pipeline.settings.plugins import DECODERS
from pipeline.settings.templates import AUTO, ORACLE, template_of
from pipeline.subjects.evidence import RosterEntry, read_roster
from pipeline.subjects.people import Story
from pipeline.writers.cache import FeatureCache, SampleKeys
from warehouse.hashing import digest
from warehouse.items.labels import Template
from warehouse.layout import ARTICLE_LABELS, DRAFTS
from warehouse.stages.manifest import Drafted, WorkSummary
from warehouse.tables.schemas import RUNS, Sample
from warehouse.tables.table import part_name
from warehouse.trained.runs import RunFolder


class CachedPhoto(NamedTuple):
    """All that decides a photo's drafts, besides its story and the story's other photos."""

    keys: SampleKeys
    witnesses: Witnesses
    template: Template | None


class Job(NamedTuple):
    """One of the photos that are drafted together."""

    story: Story
    photos: tuple[CachedPhoto, ...]
    number: int  # this photo's index in `photos`
    group: str  # a digest of the story and of all those photos

    @property
    def key(self) -> str:
        return digest(self.group, self.number)


def jobs_of(workload: Workload, guidances: Sequence[str], *, together: bool) -> Iterator[tuple[Sample, str, Job]]:
    """Yield a job for each wanted sample and guidance. With `together`, a story's photos are drafted as one."""
    decoding = workload.settings.decoding
    for story, samples in workload.stories():
        for guidance in guidances:
            photos = {}
            for sample in samples:
                if workload.is_wanted(sample) and (guidance != ORACLE or sample.template is not None):
                    keys = SampleKeys.of(sample).unplaced() if decoding.ignore_position else SampleKeys.of(sample)
                    witnesses = witnesses_of(sample, use_metadata=decoding.photo_metadata)
                    photos[sample] = CachedPhoto(keys, witnesses, _template(sample, guidance))
            all_photos = tuple(dict.fromkeys(photos.values()))
            group = digest(all_photos, story.date)
            for sample, photo in photos.items():
                if together:
                    yield sample, guidance, Job(story, all_photos, all_photos.index(photo), group)
                else:
                    yield sample, guidance, Job(story, (photo,), number=0, group=digest([photo], story.date))


def _template(sample: Sample, guidance: str) -> Template | None:
    if guidance == AUTO:
        return None
    return sample.template if guidance == ORACLE else template_of(guidance)


@dataclass(frozen=True)
class CachedDrafter:
    """Feeds the drafter from the cache, as a job for `Workspace.compute`."""

    drafter: Drafter
    cache: FeatureCache
    roster: Sequence[RosterEntry] = ()
    _last: dict[str, list[PhotoDrafts]] = field(default_factory=dict)  # by group, which may span two chunks
    chunk_size = 64

    @property
    def runs_on(self) -> str:
        from pipeline.runtime.hardware import Hardware

        return Hardware.of(self.drafter.settings.build).describe()

    def request(self, job: Job) -> StoryRequest:
        photos = [PhotoRequest(self.cache[keys], witnesses, template) for keys, witnesses, template in job.photos]
        return StoryRequest(job.story, photos)

    def drafts(self, jobs: Sequence[Job]) -> list[PhotoDrafts]:
        """Return each job's drafts. Each group is drafted once, and the last is kept for the next call."""
        new = {job.group: job for job in jobs if job.group not in self._last}
        drafted = self.drafter.draft([self.request(job) for job in new.values()], self.roster)
        by_group = self._last | {group: take(len(job.photos), drafted) for group, job in new.items()}
        self._last.clear()
        self._last[jobs[-1].group] = by_group[jobs[-1].group]
        return [by_group[job.group][job.number] for job in jobs]

    def __call__(self, jobs: Sequence[Job]) -> list[bytes]:
        return [drafts.pack() for drafts in self.drafts(jobs)]


def roster_of(settings: Settings) -> tuple[RosterEntry, ...]:
    path = settings.decoding.roster
    return read_roster(Path(path).expanduser(), settings.source.encoding) if path else ()


def generate_captions(workspace: Workspace, run: RunFolder, workload: Workload) -> WorkSummary[Drafted]:
    """Draft what the store lacks, and write the run's parts of the tables `captions` and `traces`."""
    settings, build = workspace.settings, workload.build
    run.check_encoders(build.details.encoders)
    roster = roster_of(settings)
    features = (*settings.features_read, *settings.description_features)
    versions = cache_versions_read(build, settings)
    description_versions = [build.cache_versions[FEATURES[name].item_kind] for name in settings.description_features]
    plugins = DECODERS.stamps(settings.decoder.decoder)
    identity = (run.identity, versions, description_versions, build.stores[ARTICLE_LABELS], plugins, roster)
    store = workspace.store(DRAFTS, settings.decoding, *identity)

    def jobs() -> Iterator[tuple[Sample, str, Job]]:
        return jobs_of(workload, settings.selection.guidance_names, together=settings.decoder.finds_subject)

    def rows() -> Iterator[DraftRow]:
        for sample, guidance, job in jobs():
            drafts = PhotoDrafts.unpack(store[job.key])
            yield DraftRow(sample, guidance, drafts.best_guess, drafts)

    drafter = CachedDrafter(Drafter(run, settings), FeatureCache(workspace.data, build.stores, features), roster)
    summary = workspace.compute(store, lambda: ((job.key, job) for *_, job in jobs()), drafter, "Drafting", "captions")
    name = variant_name(run, settings)
    digests = {"captions": write_drafts(workspace.folder, name, rows())}

    # A run from elsewhere, or one that is decoded in another way, needs its own row.
    if name != run.name or not RUNS.path(workspace.data.tables, part_name(name)).exists():
        (row,) = RUNS.read(run.path)
        used = json.loads(row.settings) | dataclasses.asdict(settings.decoding)
        changed = changed_decoding(run, settings)
        row = dataclasses.replace(row, run=name, settings=json.dumps(used), decoding=json.dumps(changed))
        RUNS.write(workspace.folder, [row], part_name(name))
    return dataclasses.replace(summary, details=Drafted(name, run.name), digests=digests)
