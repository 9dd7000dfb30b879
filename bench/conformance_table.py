"""Prints the table of docs/conformance.md from `check` results: NAME=DIR for each column."""

import json
import sys
from pathlib import Path


def main(columns: list[str]) -> None:
    names, folders = zip(*(column.split("=", 1) for column in columns), strict=True)
    tables = [json.loads(Path(folder, "report.json").read_text())["rules"] for folder in folders]
    print("| Rule | |", " | ".join(names), "|")
    print("|---" * (len(names) + 2) + "|")
    for results in zip(*tables, strict=True):
        verdicts = [result["verdict"].replace("fail", "**fail**") for result in results]
        summary = results[0]["summary"].replace("_", r"\_")
        print(f"| {results[0]['rule']} | {summary} |", " | ".join(verdicts), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
