"""From the best trials to a model: fitting, adaptation, voting, scoring and the model file."""
