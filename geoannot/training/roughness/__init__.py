"""Training and evaluation of the roughness methods, on rides over roads with a reference IRI."""

from pathlib import Path

from geoannot.errors import UsageError
from geoannot.roughness.baselines import registry
from geoannot.training.request import Scores, TrainingRequest
lazy from geoannot.consensus.roughness.baseline import get_mode_names
lazy from geoannot.roughness.baselines.fitting import fit_model
lazy from geoannot.training.roughness.datasets import load_dataset, rebuild_simulated_examples
lazy from geoannot.training.roughness.evaluation import analyze_sensitivity, compare_baseline, compare_default
lazy from geoannot.training.roughness.plots import plot_comparisons, plot_importance, plot_learning_curve

DEFAULT_METHOD = "crowd"
METHODS = frozendict(
    {DEFAULT_METHOD: "The default estimate of IRI, in which rides calibrate each other"}
    | {name: method.description for name, method in registry.METHODS.items()}
)


def train_model(method: str, request: TrainingRequest, output_path: Path) -> None:
    """Fit the baseline `method` to all surveyed sections, and save it for ``run --roughness-model``."""
    if method == DEFAULT_METHOD:
        raise UsageError(
            f"The method {method} needs no training. To calibrate it to a survey, pass --reference to `run`."
        )
    dataset = load_dataset(request)
    scale = "simulation" if dataset.is_simulated else "reference"
    modes = get_mode_names(dataset.passes, dataset.rows)
    fit_model(method, dataset.examples, scale=scale, modes=modes, seed=request.seed).save(output_path)


def evaluate_method(method: str, request: TrainingRequest, output_directory: Path) -> list[Scores]:
    """Score `method` on held-out ways, and write its plots to `output_directory`."""
    dataset = load_dataset(request)
    truth_source = "simulated" if dataset.is_simulated else "surveyed"
    title = f"{method}, on {truth_source} streets"
    if method == DEFAULT_METHOD:
        comparisons = compare_default(dataset)
    else:
        comparisons = compare_baseline(method, dataset, request.seed)
        importance, learning_curve = analyze_sensitivity(method, dataset.examples, request.seed)
        plot_importance(importance, output_directory / f"{method}-importance.png", title=title)
        plot_learning_curve(learning_curve, output_directory / f"{method}-learning-curve.png", title=title)
    plot_comparisons(comparisons, output_directory / f"{method}-agreement.png", title=title)
    return [
        {"truth": truth_source, "on": scope, **comparison.compute_scores()}
        for scope, comparison in comparisons.items()
    ]


def rebuild_models(labelled_directory: Path) -> None:
    """Regenerate the simulated examples for runs without a reference. `labelled_directory` is unused."""
    rebuild_simulated_examples()
