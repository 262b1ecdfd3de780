"""`recommend` on a trained model: one query at a time from Python, and a whole file from the command line."""

from pathlib import Path

from benchmarks.measure import NEXTITEM, header, measure, ours, row


def read_prefixes(sessions_file: Path) -> list[list[str]]:
    sessions = [line.split() for line in sessions_file.read_text().splitlines()]
    return [items[:end] for items in sessions for end in range(1, len(items))]


def report(sessions_file: Path, models: list[Path], work: Path) -> None:
    prefixes = read_prefixes(sessions_file)
    (work / "prefixes.txt").write_text("".join(" ".join(prefix) + "\n" for prefix in prefixes))
    header("Model", "One query, median", "99th percentile", f"{len(prefixes):,} prefixes, whole command")
    for folder in models:
        timed = ours("latency", folder.absolute(), work / "prefixes.txt").result
        files = "--input", work / "prefixes.txt", "--output", work / "top.csv"
        whole = measure(NEXTITEM, "recommend", folder, *files)
        latencies = (f"{1000 * value:.1f} ms" for value in (timed["median"], timed["p99"]))
        row(folder.name, *latencies, f"{whole.seconds:.0f} s")
