"""Write the report, the leaderboard, and the few figures that DVC shows."""

from nextitem.pipeline.runner import main

main("report")
