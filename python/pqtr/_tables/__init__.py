"""Models of tables: formulas, Q-estimation and linear quantile regression."""
