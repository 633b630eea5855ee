"""The charts of the model report, rendered as inline SVG."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from foretrace.bundle.manifest import TrainingStage
from foretrace.bundle.metrics import PredictionExample, PredictorMetrics
from foretrace.core.durations import select_unit

Arguments = ParamSpec("Arguments")
BLUE, ORANGE, GREY = "#1f6fb8", "#d9662b", "#7b8594"
MATPLOTLIB_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
MAX_SUFFIX_STEPS = 14  # rows of a timeline
MAX_PREFIX_STEPS = 3


def render_as_svg(plot: Callable[Arguments, Figure]) -> Callable[Arguments, Markup]:
    """Decorate `plot` so that it returns an `<svg>` element instead of a Matplotlib figure."""

    @wraps(plot)
    def render_svg(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Markup:
        buffer = io.StringIO()
        with matplotlib.rc_context(MATPLOTLIB_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser renders the text with its own fonts
            plot(*args, **kwargs).savefig(
                buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
        return Markup(buffer.getvalue()[buffer.getvalue().index("<svg") :])  # noqa: S704

    return render_svg


@render_as_svg
def plot_accuracy_by_prefix_length(metrics: PredictorMetrics) -> Figure:
    figure, groups = Figure((10, 3.4)), metrics.by_prefix_length
    labels = [f"{length} ({group.prefix_count:,})" for length, group in groups.items()]
    unit_name, unit_seconds = select_unit(metrics.overall.mae_seconds)
    charts = (
        ("similarity", 1, "Suffix similarity (higher is better)"),
        ("mae_seconds", unit_seconds, f"Remaining time MAE, {unit_name} (lower is better)"),
    )
    for axes, (field, divisor, title) in zip(figure.subplots(1, 2), charts, strict=True):
        for field_prefix, label, color in (("", "Model", BLUE), ("baseline_", "Baseline", GREY)):
            axes.plot(
                labels,
                [getattr(group, field_prefix + field) / divisor for group in groups.values()],
                "o-",
                color=color,
                label=label,
                ms=3,
            )
        axes.set(title=title, xlabel="Prefix length (number of prefixes)", ylim=(0, None))
        axes.tick_params("x", labelrotation=45, labelrotation_mode="xtick")
        axes.legend()
    return figure


@render_as_svg
def plot_calibration(metrics: PredictorMetrics) -> Figure:
    figure = Figure((4.2, 3.2))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color=GREY, label="Perfect")
    axes.plot(*zip(*metrics.calibration, strict=True), "o-", color=BLUE, label="Model", ms=3)
    axes.set_title(f"Over {metrics.overall.prefix_count:,} prefixes")
    axes.set(xlabel="Predicted probability of having ended", ylabel="Observed fraction")
    axes.legend()
    return figure


@render_as_svg
def plot_learning_curves(stages: Sequence[TrainingStage]) -> Figure:
    figure = Figure((10, 2.4 * (row_count := math.ceil(len(stages) / 4))))
    for subplot_number, stage in enumerate(stages, 1):
        axes = figure.add_subplot(row_count, min(4, max(2, len(stages))), subplot_number)
        for loss_name, color in (("generator", BLUE), ("discriminator", ORANGE), ("validation", GREY)):
            if points := [
                (round_number, losses[loss_name])
                for round_number, losses in enumerate(stage.curve, 1)
                if loss_name in losses
            ]:
                axes.plot(*zip(*points, strict=True), ".-", color=color, label=loss_name, ms=4)
        if stage.best_round:
            axes.axvline(stage.best_round, color=GREY, linestyle=":")
        axes.set(title=stage.name + ("" if stage.best_round else "\n(discarded)"), xlabel="Round")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.legend()
    return figure


@render_as_svg
def plot_timeline(example: PredictionExample) -> Figure:
    """Plot the predicted and actual suffixes side by side, with one row per event and a shared time axis."""
    prefix_steps = example.prefix[-MAX_PREFIX_STEPS:]
    row_count = len(prefix_steps) + min(MAX_SUFFIX_STEPS, max(len(example.predicted), len(example.actual)))
    figure = Figure((10, 0.9 + 0.2 * row_count))
    unit_name, unit_seconds = select_unit(max(example.actual[-1][1], example.interval_seconds[1]))
    panels = (("Predicted", example.predicted, BLUE), ("Actual", example.actual, ORANGE))
    for axes, (title, steps, color) in zip(figure.subplots(1, 2, sharex=True), panels, strict=True):
        plotted_steps = [*prefix_steps, *steps]
        if len(steps) > MAX_SUFFIX_STEPS:
            plotted_steps = [
                *prefix_steps,
                *steps[: MAX_SUFFIX_STEPS - 2],
                (f"… {len(steps) - MAX_SUFFIX_STEPS + 1} more", math.nan),
                steps[-1],
            ]
        axes.axvspan(
            *(seconds / unit_seconds for seconds in example.interval_seconds), color=BLUE, alpha=0.08, linewidth=0
        )
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.scatter(
            [seconds / unit_seconds for _, seconds in plotted_steps],
            range(len(plotted_steps)),
            16,
            [GREY] * len(prefix_steps) + [color] * (len(plotted_steps) - len(prefix_steps)),
        )
        axes.set_yticks(
            range(len(plotted_steps)),
            [activity if len(activity) < 34 else activity[:32] + "…" for activity, _ in plotted_steps],
        )
        axes.set(title=title, xlabel=f"{unit_name.capitalize()} from the prediction time", ylim=(row_count - 0.4, -0.6))
        axes.grid(axis="y", alpha=0.25)
    return figure
