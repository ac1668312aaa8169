"""Typed sets of named arrays, which the stages of the forecast pass to each other."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, dataclass_transform, overload

import numpy as np

from lapcast.common.schema import Array


class Declaration(NamedTuple):
    """What is documented of a feature. `unit` is empty for a count, a flag or a ratio."""

    label: str
    unit: str
    description: str


class Feature(str):
    """A declared array of a `Stage`. As a string, it is its column in an explained forecast.

    So `features.gap` is an array, and `table[FeatureRows.gap]` is a column. mypy checks both.
    """

    name: str  # as stored in the models
    label: str
    unit: str
    description: str

    @property
    def seconds_column(self) -> str:
        """The column of the seconds that this input of the score adds to the finish time."""
        return f"s_{self.name}"

    if TYPE_CHECKING:  # at run time, an instance's own attribute hides its class's

        @overload
        def __get__(self, stage: None, owner: type) -> Self: ...
        @overload
        def __get__(self, stage: object, owner: type) -> Array: ...
        def __get__(self, stage: object, owner: type) -> Self | Array: ...
        def __set__(self, stage: object, values: Array) -> None: ...


def declare(label: str, unit: str, description: str) -> Any:
    """Declare a feature in the body of a `Stage`, whose attribute gives it its name."""
    return Declaration(label, unit, description)


@dataclass_transform(kw_only_default=True, field_specifiers=(declare,))
class Stage:
    """Arrays that are, or broadcast to, `(timestamp, car)`. Each is a declared `Feature`."""

    COLUMN_PREFIX: ClassVar[str] = "x_"

    def __init_subclass__(cls) -> None:
        for name, declaration in list(vars(cls).items()):
            if isinstance(declaration, Declaration):
                feature = Feature(cls.COLUMN_PREFIX + name)
                vars(feature).update(declaration._asdict(), name=name)
                setattr(cls, name, feature)

    def __init__(self, **arrays: Array) -> None:
        vars(self).update({each.name: arrays[each.name] for each in self.list_features()})

    @classmethod
    @cache
    def list_features(cls) -> tuple[Feature, ...]:
        """List the declared features: the class's own, and then those of each base in turn."""
        attributes = (value for base in cls.__mro__ for value in vars(base).values())
        return tuple(value for value in attributes if isinstance(value, Feature))

    @classmethod
    def from_stages(cls, *stages: "Stage") -> Self:
        """Join `stages`, which together hold every feature of this class."""
        return cls(**{name: values for stage in stages for name, values in stage.arrays.items()})

    @classmethod
    def from_array(cls, stacked: Array) -> Self:
        """Split an array whose first axis follows `list_features`."""
        names = (feature.name for feature in cls.list_features())
        return cls(**dict(zip(names, stacked, strict=True)))

    @property
    def arrays(self) -> dict[str, Array]:
        """The arrays by name, which is how a booster refers to its inputs."""
        return vars(self)

    def map_arrays(self, transform: Callable[[Array], Array]) -> Self:
        """Return the stage with `transform` applied to every array."""
        return type(self)(**{name: transform(values) for name, values in self.arrays.items()})

    def replace(self, **arrays: Array) -> Self:
        """Return a copy in which `arrays` replace those of the same names."""
        return type(self)(**self.arrays | arrays)

    def select_timestamps(self, index: Array | slice) -> Self:
        """Return the rows at `index`. Every array must have a row for each timestamp."""
        return self.map_arrays(lambda values: values[index])

    def to_array(self) -> Array:
        """Stack the arrays on a new first axis, in the order of `list_features`."""
        return np.stack(list(self.arrays.values()))

    def to_columns(self) -> dict[str, Array]:
        """Return the arrays by column name."""
        return {self.COLUMN_PREFIX + name: values for name, values in self.arrays.items()}
