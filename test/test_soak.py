"""A brief run of `make soak`."""

from soak import SETTINGS, Soak


def test_soak(new_cluster):
    soak = Soak(new_cluster(SETTINGS), pause=0.01, crash_every=3)
    soak.run(seconds=10)
    assert all(soak.counts[step] for step in ("write", "refresh", "alter", "sample", "crash"))
    assert soak.counts["recent incremental"] > 0
