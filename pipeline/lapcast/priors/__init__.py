"""Pre-race priors for pace, reliability and circuits."""

from lapcast.priors.store import Priors, update_priors

__all__ = ["Priors", "update_priors"]
