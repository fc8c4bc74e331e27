"""The plots that ``geoannot evaluate`` writes for a roughness method."""

from pathlib import Path

from matplotlib.figure import Figure

from geoannot.storage.files import write_atomically
from geoannot.training.roughness.evaluation import Comparison


def plot_comparisons(comparisons: dict[str, Comparison], path: Path, *, title: str) -> None:
    """Write a scatter plot of predicted against true IRI for each of `comparisons` to `path`."""
    figure = Figure(figsize=(4.2 * len(comparisons), 4.6), layout="constrained")
    limits = (0, 1.05 * max(values.max() for comparison in comparisons.values() for values in comparison))
    [row] = figure.subplots(1, len(comparisons), squeeze=False)
    for axes, (scope, comparison) in zip(row, comparisons.items(), strict=True):
        rmse_m_per_km = comparison.compute_scores()["rmse_m_per_km"]
        axes.axline((0, 0), slope=1, color="grey", linewidth=1)
        axes.scatter(comparison.truth, comparison.prediction, s=8, alpha=0.5, linewidths=0)
        axes.set(xlabel="True IRI (m/km)", ylabel="Estimated IRI (m/km)", xlim=limits, ylim=limits)
        axes.set(title=f"{scope}: RMSE {rmse_m_per_km:.2f} m/km", aspect="equal")
    _save_figure(figure, path, title)


def plot_importance(increase_percent: dict[str, float], path: Path, *, title: str) -> None:
    """Write a bar chart of `increase_percent`, the drop-column importance of each feature, to `path`."""
    names = sorted(increase_percent, key=increase_percent.__getitem__)
    figure = Figure(figsize=(7, 1.6 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, [increase_percent[name] for name in names]), fmt="%.1f", padding=3)
    axes.axvline(0, color="grey", linewidth=1)
    axes.margins(x=0.12)
    axes.set(xlabel="Increase in mean squared error without the feature (%)")
    _save_figure(figure, path, title)


def plot_learning_curve(rmse_m_per_km: dict[int, float], path: Path, *, title: str) -> None:
    """Write a plot of `rmse_m_per_km` against the number of training passes to `path`."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(list(rmse_m_per_km), list(rmse_m_per_km.values()), marker="o")
    axes.set(xlabel="Training passes", ylabel="RMSE per pass on held-out ways (m/km)", xlim=(0, None))
    axes.grid(alpha=0.3)
    _save_figure(figure, path, title)


def _save_figure(figure: Figure, path: Path, title: str) -> None:
    figure.suptitle(title)
    with write_atomically(path, durable=False) as temporary_path:
        figure.savefig(temporary_path, dpi=120)
