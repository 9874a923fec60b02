"""Models from outside fedsec. Each party installs its own copy, and only the name travels."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from fedsec.data import Categorical, Category, Schema, Table
from fedsec.errors import InvalidArgument
from fedsec.federation import Kind, row_query
from fedsec.federation.functions import RowFunction, VectorisedFunction
from fedsec.federation.registry import Installed, lookup
from fedsec.protocols.analytics.scoring import register_scorer
from fedsec.protocols.evaluation.scores import Floats

# Keeps a server from naming, as a model, a function that was installed for another purpose.
_PREFIX = "model."


@register_scorer("evaluation.outside", version=1)
class OutsideModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The name of an installed model, to pass as `score=`.

    Get one from `outside_model` or `install_classifier`.
    """

    name: str
    version: int
    features: tuple[str, ...]
    classes: tuple[Category, ...]

    def check(self, schema: Schema) -> None:
        """Refuse a model that is not installed here, or that reads columns the schema lacks."""
        if not self.features or len(self.classes) < 2:
            raise InvalidArgument("An outside model needs a feature and at least two classes.")
        schema.select(self.features)
        self._installed()

    def probabilities(self, table: Table) -> Floats:
        """Rows × classes. A row for which a function of one row fails gets NaN."""
        query_type, function = self._installed()
        assert function is not None
        columns = {name: table[name] for name in self.features}
        inputs = Table(table.schema.select(self.features), columns)
        if query_type is VectorisedFunction:
            return self._matrix(function(inputs.to_frame()), len(table))
        output = np.full((len(table), len(self.classes)), np.nan)
        for position, row in enumerate(inputs.rows()):
            with suppress(Exception):
                output[position] = self._matrix(function(row), 1)
        return output

    def _installed(self) -> Installed:
        with suppress(InvalidArgument):
            installed = lookup(Kind(_PREFIX + self.name, self.version))
            if installed.query_type in (RowFunction, VectorisedFunction):
                return installed
        raise InvalidArgument(
            f"The model {self.name[:100]!r}, version {self.version}, is not installed here. The "
            "server and every party must install it, by outside_model or install_classifier."
        )

    def _matrix(self, output: object, rows: int) -> Floats:
        matrix = np.asarray(output, np.float64).reshape(rows, -1)
        if len(self.classes) == 2 and matrix.shape[1] == 1:
            return np.hstack([1 - matrix, matrix])
        return matrix.reshape(rows, len(self.classes))


def outside_model(
    name: str,
    *,
    version: int,
    features: Iterable[str],
    classes: Iterable[Category] = (0, 1),
    vectorised: bool = False,
) -> Callable[[Callable[[Any], Any]], OutsideModel]:
    """Install `function(row)`, which gives one probability for each of `classes`.

    With two classes it may give that of the second alone. `row` maps `features` to values, with
    None for a missing one. A row that raises or gives NaN is left out. The function must keep no
    state. With `vectorised=True` it gets a DataFrame, and you vouch that each row of the result
    depends on its own row alone.

    >>> @outside_model("example.risk", version=1, features=["age"])
    ... def risk(row):
    ...     return row["age"] / 100
    >>> risk.classes
    (0, 1)
    """
    names = (features,) if isinstance(features, str) else tuple(map(str, features))
    model = OutsideModel(name, version, names, tuple(Categorical(list(classes)).categories))
    install = row_query(f"{_PREFIX}{name}", version=version, vectorised=vectorised)

    def decorate(function: Callable[[Any], Any]) -> OutsideModel:
        install(function)
        return model

    return decorate


def install_classifier(
    name: str,
    classifier: Any,
    *,
    version: int,
    features: Iterable[str] | None = None,
    vectorised: bool = True,
) -> OutsideModel:
    """Install a copy of a fitted scikit-learn classifier or pipeline.

    `features` is needed only if it was fitted without column names. You vouch that `predict_proba`
    treats each row alone; with `vectorised=False` it is called on one row at a time instead.
    """
    if not (hasattr(classifier, "predict_proba") and hasattr(classifier, "classes_")):
        raise InvalidArgument(
            f"This {type(classifier).__name__} has no predict_proba or no classes_. Fit it first, "
            "or wrap it in a function with @outside_model."
        )
    named = hasattr(classifier, "feature_names_in_")
    if features is None and not named:
        raise InvalidArgument(
            "The classifier was fitted without column names. List them, in order, as features=."
        )
    fitted = copy.deepcopy(classifier)

    def predict(rows: Any) -> Any:
        import pandas as pd

        frame = rows if vectorised else pd.DataFrame([rows])
        return fitted.predict_proba(frame if named else frame.to_numpy())

    predict.__module__ = type(classifier).__module__  # so that it does not count as built in
    return outside_model(
        name,
        version=version,
        features=classifier.feature_names_in_ if features is None else features,
        classes=classifier.classes_,
        vectorised=vectorised,
    )(predict)
