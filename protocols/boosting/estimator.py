"""A trained model in the form that scikit-learn expects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from fedsec.display import counted
from fedsec.errors import InvalidArgument

if TYPE_CHECKING:
    from fedsec.protocols.boosting.model import Model


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Always fitted. Its classes are sorted, as scikit-learn's metrics assume."""

    def __init__(self, model: Model) -> None:
        self.model = model
        classes = pd.Index(model.classes)
        self._order = (classes.astype(str) if classes.dtype == object else classes).argsort()
        self.classes_ = np.asarray(classes)[self._order]
        self.feature_names_in_ = np.array(model.features, object)
        self.n_features_in_ = len(model.features)
        self.feature_importances_ = model.importances[list(model.features)].to_numpy()

    def fit(self, X: object = None, y: object = None) -> Self:
        """Do nothing: the rows were the parties', and training is over."""
        return self

    def predict_proba(self, X: pd.DataFrame | ArrayLike) -> NDArray[np.float64]:
        """Rows × `classes_`. An array's columns must be in the order of `feature_names_in_`."""
        if not isinstance(X, pd.DataFrame):
            rows = np.asarray(X)
            if rows.shape[1:] != (self.n_features_in_,):
                raise InvalidArgument(
                    f"Expected rows of {counted(self.n_features_in_, 'feature')}, not an array of "
                    f"shape {rows.shape}. Pass a DataFrame to have columns found by name."
                )
            X = pd.DataFrame(rows, columns=self.feature_names_in_)
        return self.model.predict_proba(X)[:, self._order]

    def predict(self, X: pd.DataFrame | ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row."""
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
