"""The numeric parameters of the surface consensus."""

from dataclasses import dataclass

type PerSurface = tuple[float, float, float, float, float, float]
"""A value for each of `geoannot.core.osm_tags.SURFACES`."""


@dataclass(frozen=True, kw_only=True)
class SurfaceParameters:
    """Every parameter that decides a published surface, in three groups: tuned, measured and assumed.

    The tuned group was chosen by trial on simulated fleets like those of ``python -m benchmarks.consensus
    accuracy``, with seeds below 300 and never on the Rhein-Neckar network. That benchmark reports on other
    seeds. `min_value_probability` and `min_fallback_probability` were chosen on those seeds and on the
    development days of ``python -m benchmarks.real surface``.

    The measured group is rounded from the labelled recordings of five real cyclists, and for the two standard
    deviations of ways and passes also from those development days.

    The assumed group was set by reasoning, and at most checked on the same data.

    A parameter that ends in ``_ways`` or ``_passes`` is a count, or the pseudo-count of a prior.
    """

    # Tuned: votes and segmentation.
    max_pass_log_odds: float = 4.5
    """The score that one pass gives a surface of probability 1."""
    surface_change_probability: float = 0.03
    """The probability that a way's surface is redrawn from the prior between consecutive sections."""

    # Tuned: local classifier.
    min_ways_per_surface: int = 3
    """A surface with fewer labelled ways counts neither towards sufficient labels nor in the accuracy."""
    contrast_prior_ways: float = 5.0
    """The weight of the simulated differences between class means, for each surface."""
    covariance_prior_ways: float = 80.0
    """The weight of the simulated within-class covariance."""
    half_weight_passes: float = 1.5
    """A way with this many full passes has half the sample weight of a way with very many."""
    unlabelled_weight: float = 0.1
    """With more, the classifier drifts to clusters that are not surfaces, such as worn and new asphalt."""
    em_iterations: int = 4
    ridge: float = 0.004
    """Added to the diagonal of the covariance of the standardized features."""
    pass_gain: float = 0.55
    """The inverse temperature of the discriminant on one pass."""
    way_gain: float = 2.0
    """The inverse temperature of the discriminant on a way with many passes."""
    initial_built_in_gain: float = 1.2
    """The factor on the built-in scores in the initial responsibilities."""
    final_built_in_gain: float = 0.25
    """The factor on the built-in scores that are added to the discriminant's."""
    real_fraction_mean: float = 0.3
    """The prior mean of a region's position between simulated (0) and recorded (1) class contrasts."""
    real_fraction_precision: float = 5.0
    min_label_agreement: float = 0.4
    """A mode without a built-in model also uses a local one that agrees with this fraction of the labels.

    Its predictions have uniform priors, so chance agreement is 1/6.
    """

    # Tuned: probability calibration.
    default_evidence_weights: tuple[PerSurface, ...] = (
        (0.6, 0.0, 0.2, 0.0, 0.0, 0.0),
        (0.0, 1.0, 0.0, 0.2, 0.1, 0.2),
        (0.2, 0.0, 0.65, 0.0, 0.0, 0.0),
        (0.1, 0.0, 0.15, 0.9, 0.1, 0.2),
        (0.0, 0.0, 0.15, 0.1, 0.7, 0.2),
        (0.0, 0.0, 0.3, 0.3, 0.1, 0.7),
    )
    """What built-in evidence for a surface (row) adds to the log odds of each (column), before any labels.

    It models the frequent confusions of vibration, above all those of paving stones.
    """
    unlabelled_error_floor: PerSurface = (0.08, 0.16, 0.16, 0.16, 0.16, 0.16)
    """The probability that a prediction is uninformative, however strong the evidence, without labels.

    Only labels can determine whether a region's strongest vibration comes from sett or from gravel.
    """
    labelled_error_floor: float = 0.015
    label_noise: float = 0.05
    """The fraction of labels assumed to be drawn from the region's label frequencies, independently."""
    prior_penalty_ways: float = 8.0
    """The L2 penalty on the departure of the log priors from their initial values."""
    evidence_penalty_ways: float = 40.0
    """The L2 penalty on the departure of the evidence weights from their initial values."""
    region_prior_ways: float = 10.0
    """The weight of `highway_priors` in a region's distribution of surfaces."""
    highway_class_prior_ways: float = 20.0
    """The weight of the region's distribution in that of each highway class."""
    min_region_ways: int = 30
    """With fewer ways, neither the priors nor the built-in scores are adapted to the region."""

    # Tuned: decision thresholds.
    min_value_probability: float = 0.6
    max_value_error_ratio: float = 0.85
    """The limit on a value's error probability over that under the prior: evidence must support it."""
    max_family_error_ratio: float = 2.5
    """The same for ``paved`` or ``unpaved``: the evidence may oppose a family only weakly."""

    # Measured: level classifier. Levels are log10 of band energy in m²/s⁴.
    level_contrasts: PerSurface = (0.0, 1.45, 0.55, 0.65, 0.65, 0.65)
    """The level of each surface above asphalt, for a mounted sensor. Grass is assumed equal to gravel."""
    mount_scale_median: float = 1.0
    pocket_scale_median: float = 0.55
    contrast_scale_log_sd: float = 0.25
    """A setup multiplies the contrasts by a log-normal scale."""
    asphalt_level_mean: float = -0.5
    asphalt_level_sd: float = 0.35
    """The distribution of the level of asphalt over setups."""
    way_level_sd: float = 0.22
    """The standard deviation between ways of one surface."""
    pass_level_sd: float = 0.15
    """The standard deviation between passes over one way."""

    # Assumed: level classifier.
    min_spectrum_rate_hz: float = 45.0
    """Below this sample rate, half of the texture bands are unresolved, and the others may be aliased."""
    alias_free_rate_hz: float = 60.0
    """Below this sample rate, the level is inversely proportional to the rate."""
    sett_region_probability: float = 0.1
    """The prior probability that most of the ridden ways are sett."""
    unlabelled_level_ways: float = 20.0
    """The limit on the total weight of the ways' levels without their labels."""
    min_level_advantage: float = 0.1
    """The level replaces the discriminant if its balanced accuracy is higher by more than this."""
    level_built_in_gain: float = 0.25
    """The factor on the built-in scores that are added to the level classifier's."""

    # Assumed: confidence limits.
    unvalidated_confidence: float = 0.85
    """The confidence limit of a value that no label has tested. It is below the threshold for OSM tasks."""
    precision_prior_ways: float = 10.0
    """The weight of `unvalidated_confidence`: five correct ways without an error raise the limit to 0.9."""
    top_probability_bin: float = 0.9
    """Predictions with at least this probability are validated together."""
    max_measured_confidence: float = 0.98
    """The upper limit of a confidence that no override or rider's label supports."""

    # Assumed: votes.
    street_error_variance: float = 0.3
    """The fraction of a pass's error variance that all passes on the street have in common."""
    rider_error_variance: float = 0.35
    """The fraction that averages out over riders."""
    pass_error_variance: float = 0.35
    """The fraction that averages out over passes."""
    probability_floor: float = 0.001
    """Added to probabilities before the logarithm, so that no amount of evidence excludes a surface."""
    reliability_prior_weight: float = 1.5
    """Shrinks a rider's reliability slope towards 1, as about five sections of an uncommon surface would."""
    reliability_slope_limits: tuple[float, float] = (0.1, 1.1)
    """The reliability is the square of the slope, clipped to this range."""

    # Assumed: photos and riders' labels.
    photo_gain: float = 0.8
    """The factor on the log odds from photos, relative to those from vibration."""
    rider_label_gain: float = 1.5
    """The same for the labels that riders recorded."""
    min_probability_range: float = 0.3
    """A photo or label whose probabilities span no more than this shows no surface, and is ignored."""
    min_rider_label_fraction: float = 0.75
    """Riders' labels replace the OSM tag of a section if their mean for one surface exceeds this."""

    # Assumed: local classifier.
    min_labelled_ways: int = 20
    setup_offset_prior_passes: float = 0.3
    """Shrinks the offset of a setup's features towards 0."""
    ride_offset_prior_passes: float = 2.0
    """Shrinks the offset of a ride's features towards that of its setup."""
    section_value_prior_passes: float = 0.05
    """Shrinks the features of a section towards the fleet's mean."""
    max_feature_sds: float = 4.0
    """Standardized features are clipped to this magnitude."""
    fallback_contrast_prior_ways: float = 0.5
    """Replaces `contrast_prior_ways` for a mode without a simulated prior."""
    fallback_covariance_prior_ways: float = 1.0
    """Replaces `covariance_prior_ways` for a mode without a simulated prior."""

    # Assumed: probability calibration and decision thresholds.
    highway_priors: frozendict[str, PerSurface] = frozendict(
        main_road=(0.88, 0.05, 0.04, 0.02, 0.005, 0.005),
        side_road=(0.74, 0.12, 0.09, 0.035, 0.005, 0.01),
        service=(0.60, 0.05, 0.22, 0.09, 0.015, 0.025),
        pedestrian=(0.32, 0.14, 0.38, 0.11, 0.02, 0.03),
        track=(0.24, 0.02, 0.02, 0.46, 0.08, 0.18),
        path=(0.27, 0.03, 0.13, 0.26, 0.08, 0.23),
    )
    """The surface distribution of each of `SURFACE_PRIOR_GROUPS`; flatter than OSM's, to favour evidence."""
    max_map_prior_weight: float = 0.8
    """The limit on the weight of the extract's tag frequencies; `highway_priors` has the rest."""
    ridden_odds: PerSurface = (1.0, 1.0, 1.0, 1.0, 0.25, 0.5)
    """The relative probability that a tagged way is ridden. Most ways of grass or earth are footpaths."""
    map_prior_ways: float = 50.0
    """A highway class with this many tagged ways gets half of that weight."""
    label_frequency_floor: float = 0.02
    """Added to the frequency of each label, so that a rare label can be wrong too."""
    min_family_probability: float = 0.8
    min_fallback_probability: float = 0.5
    """The threshold for a surface where no family is confident, as for paving stones against gravel."""
    min_run_weight: float = 0.1
    """A run of sections with less than this fraction of one full pass counts as unmeasured."""
    max_confidence: float = 0.99
    """The confidence of an operator's override, and the upper limit of every other."""


PARAMETERS = SurfaceParameters()
