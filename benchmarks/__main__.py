"""Measure tosa-mx beside its peers: `python -m benchmarks [TOPIC...]`. Prints a Markdown table."""

import argparse
import importlib
import sys
import time

TOPICS = ("casts", "dot_products", "operators", "run", "check", "generate", "convert", "compare")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"{', '.join(TOPICS)} (default: all)")
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"no such topic: {', '.join(unknown)}")
    print("| Work | Ours | Peer | Theirs | Ratio | Goal |\n|---|---|---|---|---|---|")
    missed = False
    for topic in topics:
        start = time.perf_counter()
        for row in importlib.import_module(f"benchmarks.{topic}").rows():
            ratio = row.ours / row.theirs
            missed |= row.is_missed
            verdict = " (missed)" if row.is_missed else ""
            print(
                f"| {row.work} | {row.ours:.4g} {row.unit} | {row.peer} | {row.theirs:.4g} {row.unit} "
                f"| {ratio:.3g} | {row.goal:.3g}{verdict} |",
                flush=True,
            )
        print(f"{topic} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
