"""Each way of installing the committed tree, and of updating it, on a copy of Debian's server."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from cluster import TOP, value
from exact import create_view, refresh_and_check

pytestmark = [
    pytest.mark.packages,
    pytest.mark.skipif(not (TOP / ".git").exists(), reason="packages are built from git"),
]

RELEASE = json.loads((TOP / "META.json").read_text())["version"]


def run(*command, cwd=TOP):
    """Runs a build step, unoptimized for speed, with the system's programs."""
    environment = os.environ | {"PATH": "/usr/bin:/bin", "COPT": "-O0", "MAKEFLAGS": "-j2"}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, umask=0o022
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture
def server():
    """The root of an installation without the extension."""
    with tempfile.TemporaryDirectory(prefix="protonbase_ivm-package.") as root:
        os.chmod(root, 0o755)
        run(TOP / "scripts" / "copy-server", "pg_config", root)
        yield Path(root)


@pytest.fixture
def clone(tmp_path):
    run("git", "clone", TOP.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


def make(target, clone, server):
    run("make", target, f"PG_CONFIG={server}/bin/pg_config", cwd=clone)


def take_the_tour(cluster):
    output = cluster.psql((TOP / "examples" / "tour.sql").read_text(), program="protonbase-psql")
    assert output.startswith("200001||12\n200001|Harbour|12\n")
    assert output.endswith("1999|Station 1999\n2000|Station 2000\n2001|Harbour\n0\n")
    assert "incremental|1|1|1|" in output


def test_make_install_and_uninstall(server, new_cluster, clone):
    before = set(server.rglob("*"))
    make("install", clone, server)
    moved = clone.rename(clone.with_name("moved"))
    cluster = new_cluster(bindir=server / "bin")
    take_the_tour(cluster)
    make("uninstall", moved, server)
    assert set(server.rglob("*")) == before


def test_pgxn_installs_the_zip(server, new_cluster, clone):
    run("make", "dist", cwd=clone)
    archive = clone / f"protonbase_ivm-{RELEASE}.zip"
    # pgxn asks for sudo unless it can write here.
    Path(run(server / "bin" / "pg_config", "--libdir").strip()).mkdir(exist_ok=True)
    run("pgxn", "install", "--nosudo", "--pg_config", server / "bin" / "pg_config", archive)
    shutil.rmtree(clone)
    take_the_tour(new_cluster(bindir=server / "bin"))


def test_debian_package(server, new_cluster, clone):
    run("make", "deb", cwd=clone)
    major = re.search(r"\d+", run("pg_config", "--version"))[0]
    [package] = clone.glob(f"postgresql-{major}-protonbase-ivm_{RELEASE}_*.deb")
    run("dpkg-deb", "--extract", package, server)
    shutil.rmtree(clone)
    take_the_tour(new_cluster(bindir=server / "bin"))


def add_a_version(clone):
    """Makes the clone a release that follows its own, so that there is always an update."""
    control = clone / "protonbase_ivm.control"
    version = re.search(r"default_version = '(.*)'", control.read_text())[1]
    control.write_text(control.read_text().replace(f"'{version}'", "'next'"))
    (clone / "upgrade" / f"protonbase_ivm--{version}--next.sql").touch()


def definitions(cluster, dbname):
    """What the extension consists of, with each function's and each relation's shape."""
    script = "\\dx+ protonbase_ivm\n\\df+ protonbase*.*\n\\d protonbase*.*\n"
    return cluster.psql(script, dbname)


def test_update_from_the_oldest_release(server, new_cluster, clone):
    head = run("git", "rev-parse", "HEAD", cwd=clone).strip()
    oldest = (TOP / "upgrade" / "releases").read_text().split()[1]
    if oldest not in run("git", "rev-list", "HEAD", cwd=clone):
        pytest.skip("this clone's history does not reach the oldest release")
    run("git", "checkout", oldest, cwd=clone)
    make("install", clone, server)
    cluster = new_cluster(bindir=server / "bin")
    db = cluster.create_database("old")
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int) USING protonbase")
    db.execute("CREATE TABLE u AS SELECT 1 AS id; INSERT INTO t VALUES (1, 10), (2, 20)")
    views = {"v": "SELECT u.id, sum(n), min(n) FROM t LEFT JOIN u USING (id) GROUP BY u.id"}
    create_view(db, "v", views["v"])
    db.execute("SELECT protonbase.create_stream('s', 't')")
    instant = value(db, "SELECT clock_timestamp()")
    db.execute("INSERT INTO t VALUES (3, 30); INSERT INTO u VALUES (2)")

    cluster.stop()
    run("git", "clean", "-fdx", cwd=clone)
    run("git", "checkout", head, cwd=clone)
    add_a_version(clone)
    make("install", clone, server)
    cluster.start()
    db = cluster.connect("old")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="version next") as error:
        db.execute("REFRESH MATERIALIZED VIEW v")
    assert "ALTER EXTENSION protonbase_ivm UPDATE" in error.value.diag.message_hint
    db.execute("ALTER EXTENSION protonbase_ivm UPDATE")

    db.execute("INSERT INTO t VALUES (4, 5)")
    refresh_and_check(db, views)
    assert value(db, "SELECT sum(n) FROM protonbase.as_of(NULL::t, %s)", [instant]) == 30
    changes = db.execute("SELECT op, (data).id FROM protonbase.read_stream(NULL::t, 's')")
    assert changes.fetchall() == [("+I", 3), ("+I", 4)]
    db.execute("SELECT protonbase.drop_stream('s'); DROP TABLE t, u CASCADE")
    cluster.create_database("new")
    assert definitions(cluster, "old") == definitions(cluster, "new")


def test_installcheck(server, new_cluster, clone):
    make("install", clone, server)
    cluster = new_cluster(bindir=server / "bin")
    output = cluster.run("make", "installcheck", cwd=clone).stdout
    assert len(re.findall(r"All \d+ tests passed", output)) == 2
