"""From the distribution of each car's finish time to its probability of every position."""

from functools import cache

import numpy as np

from lapcast.common.schema import Array
from lapcast.features.stage import Feature, Stage, declare
from lapcast.race.position_matrix import normalize_sinkhorn

QUANTILE_NODES = np.array([-2.2, 0, 2.2], np.float32)  # in scales: percentiles 10, 50 and 90
RETIREMENT_NODES = np.array([0, 1 / 3, 2 / 3, 1], np.float32)  # retirements fall in any order
MIN_PROBABILITY = np.float32(1e-12)  # added, since arithmetic on subnormal numbers is slow


class FinishTimeDistribution(Stage):
    """The parameters of each car's finish time, from an origin that is common to the field."""

    COLUMN_PREFIX = "t_"

    seconds: Feature = declare("Finish time", "s", "Mean over the stop counts, with no incident")
    first_stop_probability: Feature = declare("A stop", "", "Of at least one more stop")
    second_stop_probability: Feature = declare("Two stops", "", "Of at least two more")
    third_stop_probability: Feature = declare("Three stops", "", "Of at least three more")
    first_stop_seconds: Feature = declare("Cost of a stop", "s", "Net of its gain, against rivals")
    second_stop_seconds: Feature = declare("Cost of a second", "s", "As `first_stop_seconds`")
    third_stop_seconds: Feature = declare("Cost of a third", "s", "As `first_stop_seconds`")
    scale: Feature = declare("Error scale", "s", "Scale of the logistic error")
    wide_probability: Feature = declare("Wide error", "", "Weight of the error with `wide_scale`")
    wide_scale: Feature = declare("Wide error scale", "s", "Scale of the wide component")
    incident_probability: Feature = declare("Incident", "", "Of a large loss without retiring")
    incident_seconds: Feature = declare("Cost of an incident", "s", "The median loss")
    retirement_probability: Feature = declare("Retirement", "", "1 for a car that is out")
    earliest_seconds: Feature = declare(
        "Earliest finish", "s", "Once the winner has finished, no car can finish before the present"
    )

    def compute_plan_mixture(self) -> tuple[Array, Array]:
        """Compute the probability and the finish time of 0 to 3 stops, on a new first axis."""
        ones, zeros = np.ones_like(self.seconds), np.zeros_like(self.seconds)
        survival = np.stack(
            [
                ones,
                self.first_stop_probability,
                self.second_stop_probability,
                self.third_stop_probability,
                zeros,
            ]
        )
        costs = np.stack(
            [zeros, self.first_stop_seconds, self.second_stop_seconds, self.third_stop_seconds]
        )
        probabilities, totals = -np.diff(survival, axis=0), costs.cumsum(0)
        return probabilities, self.seconds + totals - (probabilities * totals).sum(0)


def compute_position_probabilities(
    finish_times: FinishTimeDistribution, running: Array, position: Array
) -> Array:
    """Compute the doubly stochastic `(timestamp, car, position)` matrices.

    Cars that retire follow the finishers, and cars that are not `running` keep their `position`.
    """
    running = running[:, :, None] > 0
    cdf = _FinishTimeGrid(finish_times).compute_mixture_cdf() * running
    probabilities = _compute_rank_probabilities(cdf, cdf)
    positions = np.arange(1, probabilities.shape[-1] + 1)
    is_open = positions <= running.sum(1, keepdims=True)
    fixed = positions == position[:, :, None]
    # Sinkhorn scaling only corrects the discretisation error of the time grid.
    return normalize_sinkhorn(
        np.where(running, (probabilities + 1e-9) * is_open, fixed).astype(float), 3
    )


def compute_position_slopes(finish_times: FinishTimeDistribution, running: Array) -> Array:
    """Differentiate each car's position probabilities by its own finish time, in seconds.

    The result is `(timestamp, car, position)`, from a central difference over one error scale.
    """
    grid = _FinishTimeGrid(finish_times)
    later, earlier = (
        grid.add_tails(grid.compute_logistic_cdf(grid.car.seconds + shift * grid.car.scale))
        for shift in (0.5, -0.5)
    )
    rival_cdf = grid.compute_mixture_cdf() * (running[:, :, None] > 0)
    return np.asarray(_compute_rank_probabilities(rival_cdf, later - earlier) / grid.car.scale)


class _FinishTimeGrid:
    """Evaluates `(timestamp, car, node)` CDFs on a grid of times that covers the field."""

    def __init__(self, finish_times: FinishTimeDistribution) -> None:
        self.car = car = finish_times.map_arrays(lambda each: each.astype(np.float32)[:, :, None])
        self.plan_probability, self.plan_seconds = car.compute_plan_mixture()
        weight = np.square(np.square(self.plan_probability))  # a mode that moves continuously
        self.mode = (weight * self.plan_seconds).sum(0) / weight.sum(0)
        nodes = np.maximum(self.mode + car.scale * QUANTILE_NODES, car.earliest_seconds)
        self.nodes = np.sort(nodes.reshape(len(nodes), 1, -1))

    def compute_logistic_cdf(self, center: Array, scale: Array | None = None) -> Array:
        scale = self.car.scale if scale is None else scale
        cdf: Array = self.nodes - center  # the largest array of a forecast, so updated in place
        cdf *= 0.5 / scale
        np.tanh(cdf, out=cdf)
        cdf *= 0.5
        cdf += 0.5
        return cdf

    def compute_mixture_cdf(self) -> Array:
        by_plan = self.compute_logistic_cdf(self.plan_seconds)
        return self.add_tails(np.multiply(by_plan, self.plan_probability, out=by_plan).sum(0))

    def add_tails(self, cdf: Array) -> Array:
        """Add the wide error, incidents and retirements, with a node at 0 and nodes up to 1."""
        car, nodes = self.car, self.nodes
        wide = self.compute_logistic_cdf(car.seconds, car.wide_scale)
        cdf = cdf + car.wide_probability * (wide - cdf)
        delay, retires = np.maximum(nodes - self.mode, 0), car.retirement_probability
        still_delayed = car.incident_probability / (1 + delay / car.incident_seconds)
        finished = cdf * ((1 - still_delayed) * (1 - retires) * (nodes > car.earliest_seconds))
        zeros = np.zeros_like(finished[..., :1])
        return np.concatenate([zeros, finished, zeros + 1 - retires * (1 - RETIREMENT_NODES)], -1)


def _compute_rank_probabilities(rival_cdf: Array, own_cdf: Array) -> Array:
    """Sum, over the grid's intervals, the probability of finishing in one behind k other cars.

    Both CDFs are `(timestamp, car, node)`.
    """
    timestamp_count, car_count, _ = own_cdf.shape
    mass = np.diff(own_cdf)
    midpoint_cdf = (rival_cdf[:, :, :-1] + rival_cdf[:, :, 1:]) / 2
    prefix_pmfs = _compute_poisson_binomial_pmfs(midpoint_cdf)
    suffix_pmfs = _compute_poisson_binomial_pmfs(midpoint_cdf[:, ::-1])[::-1]

    probabilities = np.zeros((timestamp_count, car_count, car_count), np.float32)
    for car, (prefix, suffix) in enumerate(zip(prefix_pmfs, suffix_pmfs, strict=True)):
        joint = ((prefix * mass[:, car, None]) @ suffix.mT).reshape(timestamp_count, -1)
        probabilities[:, car] = joint @ _build_convolution_matrix(car, car_count)
    return probabilities


@cache
def _build_convolution_matrix(prefix_length: int, car_count: int) -> Array:
    """Build the matrix that maps a flattened joint PMF of two counts to the PMF of their sum."""
    totals = np.add.outer(np.arange(prefix_length + 1), np.arange(car_count - prefix_length))
    return np.asarray(np.eye(car_count, dtype=np.float32)[totals.ravel()])


def _compute_poisson_binomial_pmfs(cdf: Array) -> list[Array]:
    """Compute the PMF of the number of finishers among the first 0, 1, 2... cars."""
    by_car = np.ascontiguousarray(cdf.swapaxes(0, 1))  # contiguous memory is faster
    pmfs = [np.ones_like(by_car[:1])]
    for finished in by_car[:-1]:
        pmf = np.empty((len(pmfs) + 1, *finished.shape), np.float32)
        pmf[0] = 0
        np.multiply(pmfs[-1], finished, out=pmf[1:])
        pmf[:-1] += pmfs[-1] - pmf[1:]
        pmf += MIN_PROBABILITY
        pmfs.append(pmf)
    return [pmf.swapaxes(0, 1) for pmf in pmfs]
