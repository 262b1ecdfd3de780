from nextitem.core.stage import stage
from nextitem.core.storage import write_text
from nextitem.project.check import check
from nextitem.project.params import DATA, Params

with stage():
    check(Params())
    write_text(DATA / "checked.txt", "params.yaml passed its check.\n")  # always the same, so it reruns no other stage
