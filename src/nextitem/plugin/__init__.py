"""The names that a model of your own may import. Those for neural models are in `nextitem.plugin.neural`."""

from nextitem.base.errors import InputError
from nextitem.base.settings import Settings
from nextitem.data.queries import Queries
from nextitem.models.base import Model, Profile, Range
from nextitem.models.inputs import Inputs

__all__ = ["InputError", "Inputs", "Model", "Profile", "Queries", "Range", "Settings"]
