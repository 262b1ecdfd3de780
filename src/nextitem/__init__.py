"""Next-item recommenders, from raw logs to evaluated models.

`fit` trains a model and `load` opens a saved one. Both give a `Recommender`. `evaluate` scores a saved model on newer
events, and `update` adds them to it. `__version__` is the installed version.

Example:
    >>> model = nextitem.fit("events.csv")
    >>> model.recommend(["p17", "p4"], k=10)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nextitem.api import evaluate, fit, load, update
from nextitem.base.errors import InputError

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Recommendation",
    "Recommender",
    "UnknownItemWarning",
    "__version__",
    "evaluate",
    "fit",
    "load",
    "update",
]

if TYPE_CHECKING:
    from nextitem.serving.recommender import Recommendation, Recommender, UnknownItemWarning
else:
    # These three import numpy and numba, for which `import nextitem` and --help should not wait.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'nextitem' has no attribute {name!r}")
        return getattr(import_module("nextitem.serving.recommender"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
