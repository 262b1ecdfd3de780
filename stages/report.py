from nextitem.core.console import notes
from nextitem.core.stage import stage
from nextitem.project.params import Params
from nextitem.report.report import PAGE, write_report

with stage():
    print(write_report(Params()))
    notes.info("The report is %s.", PAGE)
