"""The one predictor: members, whose scores are combined, calibrated and decided."""
