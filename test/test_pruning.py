"""Logs stay bounded, and lose nothing that a reader needs without telling it."""

import psycopg
import pytest

from cluster import value
from witness import Witness

STATE = "SELECT {} FROM protonbase.tables WHERE table_name = 't'::regclass"
PRUNE = "SELECT protonbase.prune()"


@pytest.fixture
def db(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int, note text)")
    db.execute("INSERT INTO t SELECT i, i, 'row' FROM generate_series(1, 1000) i")
    return db


def test_history_within_retention_stays(db):
    witness = Witness(db)
    witness.run("UPDATE t SET n = 0")
    witness.refresh()
    assert value(db, PRUNE) == 0
    witness.check()


def test_expired_changes_stay_until_the_last_reader_has_them(db):
    witness = Witness(db)
    db.execute("ALTER TABLE t SET (history_retention = '0')")
    witness.run("UPDATE t SET n = 0 WHERE id <= 10")
    db.execute(PRUNE)
    assert value(db, STATE.format("held_by")) == ["t_witness"]
    assert witness.refresh() == "incremental"
    db.execute(PRUNE)
    assert value(db, STATE.format("held_by")) == []
    assert value(db, f"SELECT count(*) FROM protonbase_store.log_{oid_of(db)}") == 0

    db.execute("ALTER TABLE t RESET (history_retention)")
    with pytest.raises(psycopg.Error, match="history"):
        witness.rows(witness.past(witness.marks[0][0]))
    del witness.marks[0]
    witness.check()


def oid_of(db):
    return value(db, "SELECT 't'::regclass::oid")


def test_pruning_with_nothing_due_takes_no_transaction_id(db):
    Witness(db).run("UPDATE t SET n = 0")
    with db.transaction():
        db.execute(PRUNE)
        assert value(db, "SELECT pg_current_xact_id_if_assigned()") is None


def test_a_full_log_gives_up_history_and_laggards_but_not_other_readers(db):
    laggard = Witness(db)
    db.execute("ALTER MATERIALIZED VIEW t_witness RENAME TO laggard")
    laggard.view = "laggard"
    current = Witness(db)
    current.run(*["UPDATE t SET n = n + 1"] * 5)
    current.refresh()
    current.run("DELETE FROM t WHERE id = 1")

    db.execute("SET protonbase.max_log_size = '256kB'")
    for _ in range(2):
        db.execute(PRUNE)
        assert value(db, STATE.format("log_bytes")) <= 256 * 1024
    db.execute("RESET protonbase.max_log_size")
    assert current.refresh() == "incremental"
    laggard.check_cut()


def test_a_snapshot_older_than_pruning_does_not_become_a_position(db, cluster):
    db.execute("ALTER TABLE t SET (history_retention = '1 us')")
    late = cluster.connect("test")
    late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute("UPDATE t SET n = 0")
    db.execute(PRUNE)
    witness = Witness(late)
    late.execute("COMMIT")
    assert witness.refresh() == "full"


def test_purging_erases_values_from_the_files(db):
    witness = Witness(db)
    witness.run("UPDATE t SET note = 'top secret' WHERE id = 1", "DELETE FROM t WHERE id = 1")
    file = f"pg_read_binary_file(pg_relation_filepath('protonbase_store.log_{oid_of(db)}'))"

    def is_on_disk():
        db.execute("CHECKPOINT")
        return b"top secret" in value(db, f"SELECT {file}")

    assert is_on_disk()
    db.execute("SELECT protonbase.purge_history('t')")
    assert not is_on_disk()
    witness.check_cut()


def test_purging_leaves_a_current_view_incremental(db):
    witness = Witness(db)
    witness.run("UPDATE t SET n = 0")
    witness.refresh()
    witness.run("SELECT protonbase.purge_history('t')", "UPDATE t SET n = 1 WHERE id = 1")
    assert witness.refresh() == "incremental"


def test_other_roles_can_neither_see_nor_erase(db):
    witness = Witness(db)
    witness.run("ALTER TABLE t SET (history_retention = '0')", "UPDATE t SET n = 0")
    witness.refresh()
    db.execute("SET ROLE pg_signal_backend")
    assert value(db, "SELECT count(*) FROM protonbase.tables") == 0
    assert value(db, PRUNE) == 0
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("SELECT protonbase.purge_history('t')")
    db.execute("SET ROLE pg_monitor")
    assert value(db, STATE.format("capture")) == "triggers"
