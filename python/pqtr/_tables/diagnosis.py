"""What to tell the user about a fit that went wrong."""

from typing import Any

_FAILURES = {
    "out_of_steps": "it was still {distance:.3g} standard errors from a root; raise maxit",
    "no_events": "the events do not fix {culprits}, as when a group has none or there are fewer "
    "events than coefficients. Merge or drop such groups; the other estimates stand",
    "runaway": "{culprits} grows without bound, as when a covariate separates the events from "
    "the other rows, or the responses have no spread",
    "degenerate": "the only root found puts most responses far out in a tail; try another start "
    "or family",
    "no_root": "the equations have no root near the start, and stay {distance:.3g} standard "
    "errors from one. The family may not suit the data, or there are too few events",
}
_ALTERNATIVES = {
    "Poisson": "Qnegbin() if the counts vary more than their mean",
    "negative binomial": "a model of your own, as for extra zeros",
    "normal": "Qlognormal() or Qgamma() for a skewed response",
    "log-normal": "Qweibull() or Qgamma()",
    "gamma": "Qlognormal() or Qweibull()",
    "Weibull": "Qlognormal() or Qgamma()",
    "uniform": "Qnorm()",
    "uniform from 0": "Qunif() or Qgamma()",
}


def diagnose(found: dict[str, Any], names: list[str], model: str | None) -> list[str]:
    """Takes the core's flags out of its fields, and gives a warning for each that calls for one.

    Only a family, which `model` names, is warned of a misfit.
    """
    keys = ("distance", "identified", "smooth", "exact", "is_gross", "culprits")
    distance, identified, smooth, exact, is_gross, culprits = map(found.pop, keys)
    if exact:
        return ["the fit is exact for most rows, which leaves no spread and no standard errors"]
    messages = []
    if found["failure"] is not None:
        listed = ", ".join(names[at] for at in culprits) or "some coefficient"
        found["failure"] = _FAILURES[found["failure"]].format(distance=distance, culprits=listed)
        messages.append(
            f"the fit did not converge after {found['iterations']} steps: {found['failure']}"
        )
    if (
        is_gross
        and model is not None
        and found["iterations"]
        and (found["converged"] or model == "Poisson")
    ):
        messages.append(
            f"the model fits badly: its levels are up to {found['misfit']:.2f} from uniform, so "
            f"its means and quantiles will be off (see plot()). Try {_ALTERNATIVES[model]}"
        )
    if not identified:
        messages.append("the parameters are not all identified, so the covariance is NaN")
    if not smooth:
        messages.append(
            "Q does not seem smooth in theta; the covariance uses differences of the equations"
        )
    return messages
