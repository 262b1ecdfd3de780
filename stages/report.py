"""Write the report and the leaderboard."""

from nextitem.pipeline.runner import main

main("report")
