import logging
from collections import Counter
from statistics import fmean, stdev

import luigi
import pytest

from pipeline.experiments.ablation import VariantRun, as_markdown, operations, variant_scores
from pipeline.experiments.variants import VARIANTS, chosen_variants, overrides_for, published_scores
from pipeline.settings import resolve
from tasks import TrainDecoder
from warehouse.errors import JoganicError
from warehouse.items.labels import COMPONENTS
from warehouse.tables.schemas import ABLATIONS, SCORES
from warehouse.trained.names import find_run


def test_variants_share_their_work_and_get_means_and_spreads(desk, caplog):
    options, before = {"variants": "full:2,full-oracle,joganic,zero-text", "seeds": 1}, desk.executions()
    with caplog.at_level(logging.INFO):
        desk.build("Ablation", **options)
    ran = sorted(desk.executions() - before, key=lambda row: row.started)
    assert ran[0].stage == "PlanAblation" and "Expect about" in caplog.text
    assert sum(row.stage == "TrainDecoder" for row in ran) == 2, "seed 0 of `full` is there already"
    assert not {"EncodeImages", "LabelComponents", "EmbedEntities"} & {row.stage for row in ran}
    assert desk.build("Ablation", **options) == {}

    assert find_run(desk.data, "tiny").path == desk.task("TrainDecoder").result.folder
    assert desk.data.current.resolve() == desk.task("BuildFeatures").result.folder
    assert desk.task("Ablation", **options).complete()

    rows = {(row.variant, row.metric): row for row in ABLATIONS.read(desk.data.tables)}
    full = rows["full", "hours_an_epoch"]
    assert rows["zero-text", "cider"].runs == rows["joganic", "cider"].runs.replace(
        "+max_caption_tokens=12", "+max_caption_tokens=12+zero_out=text"
    )
    assert (full.seeds, full.samples, full.published, full.mean > 0) == (2, 4, None, True)
    build = desk.task("BuildFeatures").result.details.build
    for metric in ("rouge_l", "who_recall"):
        own = [
            s.value
            for s in SCORES.read(desk.data.tables)
            if s.run in full.runs.split() and (s.build, s.guidance, s.metric) == (build, "auto", metric)
        ]
        assert (rows["full", metric].mean, rows["full", metric].sd) == pytest.approx((fmean(own), stdev(own)))
    document = desk.task("Ablation", **options).document.read_text()
    assert all(f"## Table {number}" in document for number in (3, 8, 10)) and "published" not in document


def test_the_forecast_grows_with_the_work():
    def forecast(stage, photos=100, length=400, **options):
        settings = resolve({"preset": "tiny", "steps": 0, "epochs": 2, **options})
        return operations(stage, settings, [length] * 10, Counter(train=photos, test=photos))

    for stage in ("TrainDecoder", "GenerateCaptions"):
        assert forecast(stage, photos=300) == pytest.approx(3 * forecast(stage)) and forecast(stage) > 0
    assert forecast("TrainDecoder", epochs=4) == pytest.approx(2 * forecast("TrainDecoder"))
    # Ten articles of 400 tokens go through two layers that are 32 wide, at 85% of the rate.
    assert forecast("EncodeArticles") == pytest.approx(4000 * 2 * (24 * 32**2 + 4 * 512 * 32) / 0.85)
    cut_short = forecast("EncodeArticles", length=5000, text_tokens=800)
    assert cut_short == pytest.approx(2 * forecast("EncodeArticles"))


def test_without_test_captions_nothing_is_trained(desk):
    desk.write([row for row in desk.records() if row["split"] != "test"])
    before = desk.executions()
    assert not luigi.build([desk.task("Ablation", variants="tell:1")], local_scheduler=True)
    assert [row.stage for row in desk.executions() - before] == ["Ingest"]


def test_published_figures_stand_beside_ours(desk):
    desk.build(guidance="auto")
    task = desk.task(guidance="auto")
    scores = list(
        variant_scores("x", {"full": [VariantRun(task.of(TrainDecoder), task.result)]}, "test", "GoodNews", 10)
    )
    page = as_markdown(scores, "GoodNews", [])
    assert "| *published: JoGANIC+MSTR+NEE (auto)* |  | *6.83* | *23.05* | *11.25* | *61.22* |" in page
    assert "| *published: Tell (full)* |  | *6.05* | *21.40* | *10.30* | *53.80* |" in page


@pytest.mark.parametrize("benchmark", ["GoodNews", "NYTimes800k"])
def test_the_published_figures_add_up(benchmark):
    figures = published_scores(benchmark)
    assert figures.keys() == (VARIANTS.keys() - {"no-template"}) | {"tell-full"}
    for variant in ("tell", "joganic", "full", "oracle"):
        mean = fmean(figures[variant][f"{name}_precision"] for name in COMPONENTS)
        assert mean == pytest.approx(figures[variant]["component_precision"], abs=0.3)


def test_under_paper_auto_and_oracle_are_trained_apart():
    for preset, apart in (("paper", True), ("base", False)):
        settings = resolve({"preset": preset})
        auto, oracle = (
            resolve({"preset": preset, **overrides_for(name, 0, settings)}) for name in ("full", "full-oracle")
        )
        assert (auto.training != oracle.training) == apart
        assert (auto.decoder, auto.text, auto.training) == (settings.decoder, settings.text, settings.training)


def test_which_variants_apply():
    assert chosen_variants(resolve({"long_encoder": "x"})).keys() == VARIANTS.keys()
    counts = chosen_variants(resolve({"preset": "newsroom", "variants": "all,full:3", "seeds": 1}))
    assert counts["full"] == 3 and counts["tell"] == 1 and not counts.keys() & {"mstr", "image-only", "longformer"}


@pytest.mark.parametrize(
    ("variants", "message"),
    [("ful", "mean 'full'"), ("full:0", "seeds"), ("longformer", "--long-encoder"), (" ", "empty")],
)
def test_a_wrong_variant_stops_before_any_work(variants, message):
    with pytest.raises(JoganicError, match=message):
        chosen_variants(resolve({"variants": variants}))


def test_articles_that_fit_both_limits_are_encoded_once(desk):
    desk.write(
        [
            {**row, "article": row["article"][: 300 if n < 10 else None] * (1 if n < 10 else 4)}
            for n, row in enumerate(desk.records())
        ]
    )
    desk.build("EncodeArticles")
    assert desk.build("EncodeArticles", text_tokens=800) == {"EncodeArticles": 2}
