from nextitem.core.console import command
from nextitem.project.params import METRICS, Params
from nextitem.report.leaderboard import write_leaderboard

with command():
    print(write_leaderboard(Params().runs, METRICS))
