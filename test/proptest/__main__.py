"""Runs the property tester on a throwaway server, for as long as asked."""

import argparse
import itertools
import sys
import time

from cluster import Cluster

from .draft import FEATURES
from .runner import Runner


def feature_set(text):
    features = set(filter(None, text.split(",")))
    if unknown := features - FEATURES.keys():
        raise argparse.ArgumentTypeError(f"unknown features: {', '.join(sorted(unknown))}")
    return features


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="proptest",
        description=__doc__,
        epilog="features:\n" + "".join(f"  {name:16}{text}\n" for name, text in FEATURES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--seed", type=int, default=1, help="the first seed (default: 1)")
    parser.add_argument("--views", type=int, default=1000, help="how many (default: 1000)")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop sooner")
    parser.add_argument("--only", type=feature_set, default=set(FEATURES), metavar="FEATURES")
    parser.add_argument("--without", type=feature_set, default=set(), metavar="FEATURES")
    parser.add_argument("--failures", type=int, default=1, help="stop after so many (default: 1)")
    parser.add_argument("--shrink", type=float, default=60, help="seconds for each (default: 60)")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    deadline = time.monotonic() + arguments.seconds
    failures = 0
    with Cluster() as cluster:
        cluster.init()
        cluster.start()
        runner = Runner(cluster, arguments.only - arguments.without, arguments.shrink)
        for seed in itertools.count(arguments.seed):
            if failure := runner.try_seed(seed):
                failures += 1
                print(f"-- FAILED: {failure.symptom}\n{failure.detail}", flush=True)
            done = runner.counts["views"] >= arguments.views or time.monotonic() > deadline
            if done or failures >= arguments.failures:
                break
    counts = "".join(f"{count} {name}, " for name, count in sorted(runner.counts.items()))
    print(f"-- seeds {arguments.seed} to {seed}: {counts}{failures} failures")
    return 1 if failures else 0


sys.exit(main())
