"""The report's charts. Lines differ in dashes and markers as well as in colour."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from pipeline.pages import figure_address
from pipeline.report.tables import is_helped
from warehouse.tables.schemas import CurvePoint, ExperimentScore, Score

# Each curve's label and line style.
_CURVES = {"train_loss": ("training", "-"), "val_loss": ("validation", "o--"), "component_loss": ("training", "-")}
_CHARTS = {"Caption loss, bits a token": ("train_loss", "val_loss"), "Component loss": ("component_loss",)}


def interval_chart(scores: Sequence[Score]) -> str:
    figure = Figure((7.5, 0.8 + 0.28 * len(scores)), layout="constrained")
    axes = figure.subplots()
    for row, score in enumerate(scores):
        if score.low is not None and score.high is not None:
            axes.plot([score.low, score.high], [row, row], color="0.45")
        axes.plot(score.value, row, "o", color="black", markerfacecolor="white" if is_helped(score) else "black")
    labels = [f"{score.run}, {score.guidance}{' (had help)' * is_helped(score)}" for score in scores]
    axes.set_yticks(range(len(scores)), labels, parse_math=False)
    axes.set(xlabel="CIDEr", xlim=(0, None), ylim=(len(scores) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return figure_address(figure)


def learning_chart(scores: Sequence[ExperimentScore]) -> str:
    figure = Figure((5, 3), layout="constrained")
    axes, ciders = figure.subplots(), [each for each in scores if each.metric == "cider"]
    points, best = (
        [x for x in ciders if x.trained_on],
        max((x for x in ciders if not x.trained_on), key=lambda x: x.value),
    )
    sizes = [each.trained_on for each in points]
    axes.plot(sizes, [each.value for each in points], "o-", color="black", label=points[0].system)
    axes.fill_between(sizes, [x.low or 0 for x in points], [x.high or 0 for x in points], color="0.88")
    axes.axhline(best.value, linestyle="--", color="0.4", label=f"best baseline: {best.system}")
    axes.set(xlabel="captions trained on", ylabel="CIDEr", xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure_address(figure)


def curve_charts(points: Sequence[CurvePoint]) -> dict[str, str]:
    """One run's charts as data addresses, keyed by their descriptions."""
    charts = {}
    for title, names in _CHARTS.items():
        curves = {name: [point for point in points if point.name == name] for name in names}
        if curves := {name: curve for name, curve in curves.items() if any(point.value for point in curve)}:
            figure, ranges = Figure((5, 3), layout="constrained"), []
            axes = figure.subplots()
            for name, curve in curves.items():
                label, style = _CURVES[name]
                style = style if len(curve) > 1 or "o" in style else "s"  # a single point needs a marker
                axes.plot([point.step for point in curve], [point.value for point in curve], style, label=label)
                ranges.append(f"{label} from {curve[0].value:.2f} to {curve[-1].value:.2f}")
            axes.set(title=title, xlabel="step")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False)
            charts[f"{title}: {', '.join(ranges)}"] = figure_address(figure)
    return charts
