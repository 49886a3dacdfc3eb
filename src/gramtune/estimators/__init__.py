"""scikit-learn estimators of raw texts."""
