from nextitem.core.console import command, notes
from nextitem.project.params import Params
from nextitem.report.report import PAGE, write_report

with command():
    print(write_report(Params()))
    notes.info("The report is %s.", PAGE)
