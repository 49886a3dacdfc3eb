"""From finished trials to a model: a blend or an exact ensemble, calibrated and perhaps adapted."""
