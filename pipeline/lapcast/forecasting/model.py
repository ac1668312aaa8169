"""A trained model, and the directory that holds one for each season."""

import atexit
import json
import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lapcast.common.errors import LapcastError
from lapcast.common.paths import MODEL_DIRECTORY, MODEL_ERROR_HINT, SHIPPED_MODEL_DIRECTORY
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.row_table import FeatureFunction
from lapcast.forecasting.strategy.model import StrategyModel
from lapcast.forecasting.tree_shap import TreeShapTable
from lapcast.race.race import RaceKey

if TYPE_CHECKING:
    from xgboost import Booster, XGBRegressor

FORMAT = 5
BOOSTER_NAMES = ("score", "retirement", *StrategyModel._fields)
OUTDATED_NOTE = (
    "The models in {} are in an earlier format, so the shipped ones are used. `lapcast train` "
    "rebuilds them, and keeps the old files."
)


@dataclass(frozen=True, repr=False)
class Model:
    """The boosters and coefficients that were fitted on the races up to `through`.

    Attributes:
        name: The first season that it has not seen, "latest", or "custom".
        through: The last race that it has seen.
        race_count: The number of races that it has seen.
        score: The trees of `regressor`.
        linear_weights: The linear score's weight for each of its inputs.
        strategy: The boosters of the plans.
        retirement: The booster of the risk of retiring.
        error_scale_weights: A weight for each term of the logarithm of the error scale.
        parameters: The fitted coefficients of the arithmetic.
        extra_features: The function that was given to `train_model`, if any.
    """

    name: str
    through: RaceKey
    race_count: int
    score: "Booster"
    linear_weights: dict[str, float]
    strategy: StrategyModel
    retirement: "Booster"
    error_scale_weights: dict[str, float]
    parameters: ModelParameters
    extra_features: FeatureFunction | None = None

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.race_count} races up to {self.through}>"

    @cached_property
    def regressor(self) -> "XGBRegressor":
        """The regressor, whose `predict` on the rows of `build_features` gives their `score`."""
        from lapcast.forecasting.regressor import RowRegressor

        regressor = RowRegressor()
        regressor.load_model(self.score.save_raw("ubj"))
        return regressor

    @cached_property
    def shap_table(self) -> TreeShapTable:
        """The lookup table of the regressor's TreeSHAP values."""
        return TreeShapTable(self.score)

    @property
    def boosters(self) -> dict[str, "Booster"]:
        """Every booster, by the name of its file."""
        return {"score": self.score, "retirement": self.retirement, **self.strategy._asdict()}

    def describe_hindsight(self, key: RaceKey) -> str:
        """Return a note if the model was trained on the race `key` or a later one, or else ""."""
        if key.order > self.through.order:
            return ""
        return (
            f"No model predates this race. It uses one trained up to {self.through.year}, "
            "which has seen it or later races, so the forecast may look better than it was."
        )


@cache
def read_manifest(directory: Path = MODEL_DIRECTORY) -> dict[str, Any]:
    """Read the `format` and the `models` that `directory` lists."""
    path = directory / "manifest.json"
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise LapcastError(f"{path} comes from a newer Lapcast. Upgrade to open it.")
        return {"format": manifest["format"], "models": dict(manifest["models"])}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise LapcastError(f"{path} is missing or damaged ({error}). {MODEL_ERROR_HINT}") from None


def is_outdated(directory: Path) -> bool:
    """Check whether `directory` holds a format that can no longer be served."""
    return bool(read_manifest(directory)["format"] < FORMAT)


def select_model(key: RaceKey, directory: Path = MODEL_DIRECTORY) -> Model:
    """Load the newest model trained only on races before `key`, or else the oldest."""
    directory = SHIPPED_MODEL_DIRECTORY if is_outdated(directory) else directory
    models = read_manifest(directory)["models"]
    last_race = {name: RaceKey(*metadata["through"]).order for name, metadata in models.items()}
    unseen = [name for name in last_race if last_race[name] < key.order]
    get_order = last_race.__getitem__
    name = max(unseen, key=get_order) if unseen else min(last_race, key=get_order)
    return read_model(name, directory)


@cache
def read_model(name: str, directory: Path = MODEL_DIRECTORY) -> Model:
    """Read the model `name` of the manifest, and verify the checksums of its boosters."""
    from xgboost import Booster
    from xgboost.core import XGBoostError

    def load_booster(kind: str) -> Booster:
        path = directory / f"{name}-{kind}.ubj"
        try:
            stored = path.read_bytes()
            if zlib.crc32(stored) != metadata["checksums"][kind]:  # XGBoost can crash on a bad file
                raise LapcastError(f"{path} is damaged. {MODEL_ERROR_HINT}")
            return Booster({"nthread": 1}, model_file=bytearray(stored))
        except (OSError, XGBoostError):
            raise LapcastError(f"{path} is missing or unreadable. {MODEL_ERROR_HINT}") from None

    metadata = read_manifest(directory)["models"][name]
    boosters = {kind: load_booster(kind) for kind in BOOSTER_NAMES}
    # A cached booster can outlive XGBoost's module, and its destructor then prints a traceback.
    # Without a handle the destructor does nothing, and the process frees the memory.
    for booster in boosters.values():
        atexit.register(setattr, booster, "handle", None)
    return Model(
        name=name,
        through=RaceKey(*metadata["through"]),
        race_count=metadata["races"],
        score=boosters["score"],
        linear_weights=metadata["linear_weights"],
        strategy=StrategyModel(*(boosters[kind] for kind in StrategyModel._fields)),
        retirement=boosters["retirement"],
        error_scale_weights=metadata["error_scale_weights"],
        parameters=ModelParameters(**metadata["parameters"]),
    )
