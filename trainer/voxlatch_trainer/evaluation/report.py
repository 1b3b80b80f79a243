"""An evaluation report as one self-contained HTML file."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from voxlatch_trainer.evaluation.metrics import ScoredAttempts

_DET_TICKS_PERCENT = np.array([0.01, 0.1, 1, 5, 20, 50])
_MAX_CONFUSION_COUNT = 10


@dataclass(frozen=True)
class Sweep:
    """The same clips under a changing condition."""

    title: str
    label: str
    points: Mapping[float, ScoredAttempts]


def write_report(
    path: Path,
    title: str,
    conditions: Mapping[str, ScoredAttempts],
    sweeps: list[Sweep],
    days: Mapping[int, Any] | None = None,
) -> None:
    plots = [("DET curve, over all clip-member pairs", _plot_det_curves(conditions))]
    plots += [(sweep.title, _plot_sweep(sweep)) for sweep in sweeps]
    plots += [("Adaptation, tested on a held-out session", _plot_adaptation(days))] if days else []
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template("report.html").render(
        title=title,
        summaries={
            name: {"clips": len(scored.target_indices), **scored.summarize_metrics()}
            for name, scored in conditions.items()
        },
        plots=plots,
        histograms=[(name, _plot_histogram(scored)) for name, scored in conditions.items()],
        confusions=_list_confusions(conditions),
    )
    path.write_text(page, encoding="utf-8")


def _create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((5, 3.4), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _render_data_uri(axes: Axes) -> str:
    for text in axes.legend(frameon=False, fontsize="small").get_texts():
        text.set_parse_math(False)
    svg, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _plot_det_curves(conditions: Mapping[str, ScoredAttempts]) -> str:
    axes = _create_axes("False accepts (%)", "Misses (%)")
    for name, scored in conditions.items():
        axes.plot(
            *(ndtri(np.clip(rates, 1e-5, 1 - 1e-5)) for rates in scored.compute_det_curve()), label=name
        )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(_DET_TICKS_PERCENT / 100), [f"{tick:g}" for tick in _DET_TICKS_PERCENT])
    axes.set(xlim=ndtri([1e-4, 0.6]), ylim=ndtri([1e-3, 0.8]))
    return _render_data_uri(axes)


def _plot_histogram(scored: ScoredAttempts) -> str:
    axes = _create_axes("Score", "Density")
    scores_by_label = {"members": scored.scores[scored.is_target], "strangers' best": scored.impostor_scores}
    low, high = np.quantile(np.concatenate(list(scores_by_label.values())), [0.002, 0.998])
    for label, scores in scores_by_label.items():
        axes.hist(scores, 50, range=(low, high), density=True, alpha=0.6, label=label)
    return _render_data_uri(axes)


def _plot_sweep(sweep: Sweep) -> str:
    axes = _create_axes(sweep.label, "Members' clips (%)")
    summaries = [scored.summarize_metrics() for scored in sweep.points.values()]
    axes.plot(list(sweep.points), [summary["top_1"] for summary in summaries], "o-", label="top-1 accuracy")
    axes.plot(
        list(sweep.points),
        [100 - summary["miss_at_1"] for summary in summaries],
        "s-",
        label="accepted, at 1% false accepts",
    )
    axes.set_ylim(0, 102)
    return _render_data_uri(axes)


def _plot_adaptation(days: Mapping[int, Any]) -> str:
    axes = _create_axes("Days of use, with one attempt each", "Percent")
    axes.plot(
        list(days), [summary["missed"]["percent"] for summary in days.values()], "o-", label="attempts missed"
    )
    rejected_percents = [100 * summary["mostly_refused"] / summary["members"] for summary in days.values()]
    axes.plot(list(days), rejected_percents, "s-", label="members rejected more often than not")
    axes.set_ylim(bottom=0)
    return _render_data_uri(axes)


def _list_confusions(conditions: Mapping[str, ScoredAttempts]) -> list[tuple[str, str, float, int]]:
    """Return the most confusable pairs as (speaker, other speaker, mean score, misnamed clips)."""
    names = next(iter(conditions.values())).names
    target_indices = np.concatenate([scored.target_indices for scored in conditions.values()])
    scores = np.concatenate([scored.scores for scored in conditions.values()])
    rows = []
    for speaker_index in np.unique(target_indices[target_indices >= 0]):
        speaker_scores = scores[target_indices == speaker_index]
        means = np.where(np.arange(len(names)) == speaker_index, -np.inf, speaker_scores.mean(axis=0))
        other_index = int(means.argmax())
        rows.append(
            (
                names[speaker_index],
                names[other_index],
                float(means[other_index]),
                int((speaker_scores.argmax(axis=1) == other_index).sum()),
            )
        )
    return sorted(rows, key=lambda row: -row[2])[:_MAX_CONFUSION_COUNT]
