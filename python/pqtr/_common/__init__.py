"""What every method needs: argument checks, covariates, errors, reports and results."""
