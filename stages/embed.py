import sys

from nextitem.core.stage import stage
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import parse_embed
from nextitem.project.params import DATA, Params

with stage():
    name, params = sys.argv[1], Params()
    dataset, values, out = params.feature("embed", name)
    graphs = params.features(f"embed.{name}", dataset, values, ("graph",))
    embed(DATA / dataset / "split", next(iter(graphs), None), parse_embed(f"embed.{name}", values), out)
