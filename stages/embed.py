import sys

from nextitem.core.console import command
from nextitem.embeddings.embed import Item2VecSettings, embed
from nextitem.project.params import DATA, Params

with command():
    name = sys.argv[1]
    entry = Params().entry("embed", name)
    data = DATA / str(entry.pop("dataset"))
    embed(data / "split", Item2VecSettings.parse(f"embed.{name}", entry), data / "embed" / name)
