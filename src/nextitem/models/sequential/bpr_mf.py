"""BPR-MF. For sessions, the user's vector is the mean of the session's item vectors."""

from typing import Any

import numpy as np
from torch import Tensor

from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import Profile
from nextitem.models.inputs import Inputs
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.factorised import Factorised, recent_mean
from nextitem.models.layers.personal import Factors, Network, Personal, PersonalConfig


class Config(PersonalConfig):
    users: bool = False  # learn a vector for each user


class BPRMF(Personal):
    config: Config
    name = "bpr-mf"
    citation = "Rendle et al., BPR: Bayesian Personalized Ranking from Implicit Feedback, UAI 2009"
    has_only_tables = True

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return super().defaults(profile) | {"users": True} if profile.top_n else Factorised.defaults(profile)

    def network(self, inputs: Inputs, people: int) -> Network:
        network = Factors(people * self.config.users, self.sizes.items, self.config.dim)
        network.knows_people = self.config.users
        return network

    def lessons(self, view: View) -> tuple[Queries, int]:
        return super().lessons(view) if self.config.users else (view.cases, self.config.max_length)

    def vectors(self, batch: Batch, items: np.ndarray) -> tuple[Tensor, Tensor]:
        if self.config.users:
            return super().vectors(batch, items)
        assert isinstance(self.scaffold, Factors)
        table = self.scaffold.items
        return recent_mean(table(batch.items), batch, self.config.max_length), table(batch.tensor(items))
