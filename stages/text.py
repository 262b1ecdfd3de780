import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.features.text import encode_text, parse_text
from nextitem.project.params import DATA, Params

with stage(), together() as own:
    name = sys.argv[1]
    dataset, values, out = Params().feature("text", name)
    encode_text(DATA / dataset / "split" / "content", parse_text(f"text.{name}", values), own(out))
