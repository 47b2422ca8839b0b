"""Draws the report's charts, each as a `data:` address. Lines differ in dashes and markers as well as in colour."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.pages import data_address
from pipeline.scoring.tables import is_helped
from warehouse.tables.schemas import CurvePoint, ExperimentScore, Score

# For each chart, its curves: the name in the table `curves`, the label, and the line style.
_LOSS_CHARTS = {
    "Caption loss, bits a token": [("train_loss", "training", "-"), ("val_loss", "validation", "o--")],
    "Component loss": [("component_loss", "training", "-")],
}


def _new_chart(width: float = 5, height: float = 3) -> Axes:
    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _address(axes: Axes) -> str:
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return data_address(svg.getvalue(), "image/svg+xml")


def interval_chart(scores: Sequence[Score]) -> str:
    """Draw each run's CIDEr as a dot on its interval. The dot of a run that had help is hollow."""
    axes = _new_chart(width=7.5, height=0.8 + 0.28 * len(scores))
    most_photos = max(score.samples for score in scores)
    labels = []
    for row, score in enumerate(scores):
        if score.low is not None and score.high is not None:
            axes.plot([score.low, score.high], [row, row], color="0.45")
        axes.plot(score.value, row, "o", color="black", markerfacecolor="white" if is_helped(score) else "black")
        label = f"{score.run}, {score.guidance}"
        if is_helped(score):
            label += " (had help)"
        if score.samples < most_photos:
            label += f" (only {score.samples:,} of the photos)"
        labels.append(label)
    axes.set_yticks(range(len(scores)), labels, parse_math=False)
    axes.set(xlabel="CIDEr", xlim=(0, None), ylim=(len(scores) - 0.5, -0.5))
    return _address(axes)


def learning_chart(scores: Sequence[ExperimentScore]) -> str:
    """Draw CIDEr against the number of captions trained on, with the best baseline as a level line."""
    ciders = [score for score in scores if score.metric == "cider"]
    trained = [score for score in ciders if score.trained_on]
    baseline = max((score for score in ciders if not score.trained_on), key=lambda score: score.value)
    sizes = [score.trained_on for score in trained]
    axes = _new_chart()
    axes.plot(sizes, [score.value for score in trained], "o-", color="black", label=trained[0].system)
    lows = [score.low or 0 for score in trained]
    axes.fill_between(sizes, lows, [score.high or 0 for score in trained], color="0.88")
    axes.axhline(baseline.value, linestyle="--", color="0.4", label=f"best baseline: {baseline.system}")
    axes.set(xlabel="captions trained on", ylabel="CIDEr", xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)
    return _address(axes)


def loss_charts(points: Sequence[CurvePoint]) -> dict[str, str]:
    """Draw one run's losses. Each chart's key is its alt text, which says where each curve begins and ends."""
    charts = {}
    for title, curves in _LOSS_CHARTS.items():
        axes = _new_chart()
        descriptions = []
        for name, label, style in curves:
            steps = [point.step for point in points if point.name == name]
            values = [point.value for point in points if point.name == name]
            if any(values):
                axes.plot(steps, values, style if len(steps) > 1 else "s", label=label)  # one point needs a marker
                descriptions.append(f"{label} from {values[0]:.2f} to {values[-1]:.2f}")
        if descriptions:
            axes.set(title=title, xlabel="step")
            axes.legend(frameon=False)
            charts[f"{title}: {', '.join(descriptions)}"] = _address(axes)
    return charts
