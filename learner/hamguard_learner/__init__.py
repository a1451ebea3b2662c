"""Mail to features, features to models, models to thresholds. No SQL and no sockets.

Only `hamguard_learner.estimators` is public; every other module may change between releases.
"""
