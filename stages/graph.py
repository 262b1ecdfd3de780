import sys

from nextitem.core.stage import stage
from nextitem.knowledge.build import GraphSettings, build_graph
from nextitem.project.params import DATA, Params

with stage():
    name = sys.argv[1]
    dataset, values, out = Params().feature("graph", name)
    build_graph(
        DATA / dataset / "split" / "content",
        DATA / dataset / "split",
        GraphSettings.parse(f"graph.{name}", values),
        out,
    )
