"""Cross-fit the surface models, so that the result for a way is independent of its own tag.

The ways are partitioned into folds. Everything that depends on labels (the local classifiers, the choice
between them and the built-in models, rider reliability, the priors and the calibration) is fitted again for
each fold, from the labels of the other folds only. Unlabelled ways are treated in the same way.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geoannot.consensus.rider_votes import RiderVotes
from geoannot.consensus.surface.labels import FOLD_COUNT, TrainingLabels
from geoannot.consensus.surface.model_selection import ModelSelector
from geoannot.consensus.surface.probability_calibration import (
    ProbabilityCalibration,
    fit_probability_calibration,
)
from geoannot.consensus.surface.votes import (
    VoteAggregate,
    compute_pass_weight,
    convert_to_scores,
    estimate_reliability,
)
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.feature_specs import SURFACE_PROBABILITIES, SURFACE_TEXTURE
from geoannot.core.grouping import sum_by_group
from geoannot.core.osm_tags import SURFACES
from geoannot.core.passes import MODES, Passes

_MAX_UNIFORM_SQUARED_NORM = 1.02 / len(SURFACES)
"""Probabilities whose squares sum to no more than this are uniform, and so uninformative."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FoldPrediction:
    """The evidence from vibration, computed without the labels of one fold.

    Attributes
    ----------
    is_in_fold
        For each section, whether it is in that fold.
    aggregate
        The votes on every section.
    calibration
        Fitted to the labels of the other folds.
    pass_scores, pass_weight
        The scores and the weight of every pass.
    """

    is_in_fold: BoolArray
    aggregate: VoteAggregate
    calibration: ProbabilityCalibration
    pass_scores: FloatArray
    pass_weight: FloatArray


def cross_fit_models(
    passes: Passes, labels: TrainingLabels, highway_class: IntArray
) -> tuple[list[FoldPrediction], dict[str, Any]]:
    """Return out-of-fold predictions for `passes`, and the held-out balanced accuracy for each mode.

    `labels` and `highway_class` have a row for each section. With insufficient labels there is one fold.
    """
    probabilities = passes.get_feature(SURFACE_PROBABILITIES)
    is_informative = np.einsum("ij,ij->i", probabilities, probabilities) > _MAX_UNIFORM_SQUARED_NORM
    has_features = np.isfinite(passes.get_feature(SURFACE_TEXTURE, "level_0"))
    built_in_scores = convert_to_scores(probabilities) * is_informative[:, None]
    weight = compute_pass_weight(passes)
    votes = RiderVotes.from_passes(passes, weight * (is_informative | has_features))
    selectors = {
        MODES[mode].value: ModelSelector(
            passes,
            labels,
            highway_class,
            weight=votes.pass_weight * (passes.mode == mode),
            built_in_scores=built_in_scores,
            has_features=has_features,
        )
        for mode in np.unique(passes.mode[votes.pass_weight > 0])
    }
    min_surfaces = min((selector.min_surfaces for selector in selectors.values()), default=2)

    def has_sufficient_labels(labels: TrainingLabels, votes: RiderVotes) -> bool:
        is_measured = sum_by_group(votes.section, votes.weight, len(highway_class)) > 0
        return labels.is_sufficient(is_measured, min_surfaces=min_surfaces)

    is_supervised = has_sufficient_labels(labels, votes)
    if not is_supervised:
        labels = replace(labels.mask_all(), fold=np.zeros_like(labels.fold))

    predictions = []
    for fold in range(FOLD_COUNT if is_supervised else 1):
        scores, is_refitted = built_in_scores.copy(), np.zeros(len(passes), bool)
        for selector in selectors.values():
            uses_local = selector.uses_local[fold]
            scores[selector.rows] = selector.local_scores[fold] if uses_local else selector.default_scores
            is_refitted[selector.rows] = selector.is_adapted | uses_local
        has_scores = is_informative | is_refitted
        is_local = bool(weight @ is_refitted > weight @ (is_informative & ~is_refitted))
        has_unscored_votes = (~has_scores & (votes.pass_weight > 0)).any()
        fold_votes = RiderVotes.from_passes(passes, weight * has_scores) if has_unscored_votes else votes
        training = labels.mask_fold(fold)
        if not has_sufficient_labels(training, fold_votes):
            training = training.mask_all()
        predictions.append(
            _predict_fold(fold_votes, scores, training, highway_class, fold=fold, is_local=is_local)
        )
    return predictions, {mode: selector.build_summary() for mode, selector in selectors.items()}


def _predict_fold(
    votes: RiderVotes,
    pass_scores: FloatArray,
    training: TrainingLabels,
    highway_class: IntArray,
    *,
    fold: int,
    is_local: bool,
) -> FoldPrediction:
    """Fit rider reliability and the calibration to `training`, in which `fold` is unlabelled."""
    scores = votes.average_passes(pass_scores)
    one_hot = (training.surface[:, None] == np.arange(len(SURFACES))).astype(np.float64)
    reliability = estimate_reliability(votes, scores, one_hot) if votes.weight.any() else np.ones(len(scores))
    aggregate = VoteAggregate.from_votes(
        votes.section, scores, votes.weight * reliability, len(highway_class)
    )
    groups = aggregate.merge_rows(training.group)
    is_measured = groups.vote_weight > 0
    starts = training.group_starts[is_measured]
    evidence = groups.compute_evidence()[is_measured]
    return FoldPrediction(
        is_in_fold=training.fold == fold,
        aggregate=aggregate,
        calibration=fit_probability_calibration(
            evidence,
            highway_class[starts],
            training.is_compatible[starts],
            training.map_priors,
            is_local=is_local,
        ),
        pass_scores=pass_scores,
        pass_weight=votes.pass_weight * reliability[votes.vote_index],
    )
