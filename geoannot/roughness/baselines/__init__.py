"""Published IRI estimators, as baselines. Each is a scikit-learn estimator over the features of a pass.

The trail methods are from "A Sequence-Based Hybrid Ensemble Approach for Estimating Trail Pavement
Roughness Using Smartphone and Bicycle Data", and the car methods from "Study of the Factors Affecting
Road Roughness Measurement Using Smartphones".
"""
