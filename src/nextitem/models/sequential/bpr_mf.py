"""BPR-MF. For sessions, the user's vector is the mean of the session's item vectors."""

from typing import Any

import numpy as np
from torch import Tensor

from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import Profile
from nextitem.models.inputs import Inputs
from nextitem.models.layers.batch import Batch, recent_mean
from nextitem.models.layers.personal import Factors, Personal, PersonalConfig
from nextitem.models.sequential.factorised import Factorised


class Config(PersonalConfig):
    users: bool = False  # learn a vector for each user


class Layers(Factors):
    def __init__(self, config: Config, inputs: Inputs, people: int) -> None:
        super().__init__(config, inputs, people if config.users else 0)
        self.knows_people = config.users


class BPRMF(Personal):
    config: Config
    name = "bpr-mf"
    citation = "Rendle et al., BPR: Bayesian Personalized Ranking from Implicit Feedback, UAI 2009"
    has_only_tables = True
    network_class = Layers

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return super().defaults(profile) | {"users": True} if profile.top_n else Factorised.defaults(profile)

    def examples(self, view: View) -> tuple[Queries, int]:
        return super().examples(view) if self.config.users else (view.cases, self.config.max_length)

    def vectors(self, batch: Batch, items: np.ndarray) -> tuple[Tensor, Tensor]:
        if self.config.users:
            return super().vectors(batch, items)
        table = self.training_network.items
        return recent_mean(table(batch.items), batch, self.config.max_length), table(batch.tensor(items))
