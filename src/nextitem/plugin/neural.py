"""The names for a model of your own that learns by gradient descent. Importing them imports torch."""

from nextitem.models.layers.batch import Batch
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.layers.recurrent import GRU
from nextitem.models.neural import NeuralConfig, NeuralModel
from nextitem.models.sequential.cosine import CosineConfig, CosineModel

__all__ = ["GRU", "Batch", "CosineConfig", "CosineModel", "ItemTable", "NeuralConfig", "NeuralModel"]
