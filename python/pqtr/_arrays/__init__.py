"""The estimators on arrays, their results, and their inference."""
