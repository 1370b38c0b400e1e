"""Fixtures that give tests their servers.  A crash of any of them fails the test."""

import signal
from contextlib import ExitStack

import pytest

from cluster import TOP, Cluster


def fail_on_crash(cluster):
    if report := cluster.new_crash():
        pytest.fail(f"the server crashed:\n{report}", pytrace=False)


@pytest.fixture(scope="session")
def session_cluster():
    with Cluster() as cluster:
        cluster.init()
        cluster.start()
        yield cluster


@pytest.fixture
def cluster(session_cluster):
    """A running cluster that tests share: leave its settings and roles as they were."""
    session_cluster.wait_until_ready()
    yield session_cluster
    session_cluster.disconnect()
    fail_on_crash(session_cluster)


@pytest.fixture
def db(cluster):
    """A connection to "test", a new database with the extension in the shared cluster."""
    return cluster.create_database("test")


@pytest.fixture
def new_cluster():
    """Makes clusters for one test alone: empty ones, or standbys of another."""
    with ExitStack() as stack:

        def make(settings=None, *, standby_of=None, start=True, bindir=None):
            cluster = stack.enter_context(Cluster(bindir))
            stack.callback(fail_on_crash, cluster)
            if standby_of:
                cluster.init_from(standby_of)
            else:
                cluster.init()
            cluster.configure(settings or {})
            if start:
                cluster.start()
            return cluster

        yield make


@pytest.fixture
def shared_file():
    """Reads a file of the optional folder ../shared, or skips the test."""

    def read(name):
        path = TOP.parent / "shared" / name
        if not path.exists():
            pytest.skip(f"../shared/{name} is absent")
        return path.read_text()

    return read


def pytest_configure():
    # Stop the servers when the run is terminated, as when it is interrupted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_unconfigure(config):
    """Ends the output with the totals, in the same form whatever they are."""
    stats = config.pluginmanager.get_plugin("terminalreporter").stats

    def tests(*outcomes):
        return {report.nodeid for outcome in outcomes for report in stats.get(outcome, [])}

    failed, skipped = tests("failed", "error"), tests("skipped", "xfailed")
    totals = f"{len(tests('passed') - failed)} passed, {len(failed)} failed"
    print(f"{totals}, {len(skipped)} skipped" if skipped else totals)
