"""Among concurrent writers, a table read back at an instant is what it was at that instant."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import value
from exact import create_view, refresh_and_check

WRITERS = 3
QUERY = "SELECT writer, id % 3 AS bucket, n FROM t"


class Writer:
    """Changes rows of its own, and notes their state after each commit.

    An instant inside a COMMIT may show the state before it or after; any other, only one.
    """

    def __init__(self, db, number, seed):
        self.db, self.number, self.dice = db, number, random.Random(seed * WRITERS + number)
        # Each state, with the clock before and after the commit that made it.
        self.states = [(Counter(), None, None)]

    def statement(self):
        key, n = self.dice.randrange(12), self.dice.randrange(1000)
        mine = f"writer = {self.number} AND id"
        insert = f"INSERT INTO t VALUES ({self.number}, {key}, {n}) ON CONFLICT DO NOTHING"
        update = f"UPDATE t SET n = n + {n} WHERE {mine} % 3 = {key % 3}"
        delete = f"DELETE FROM t WHERE {mine} = {key}"
        undone = f"SAVEPOINT s; {update}; ROLLBACK TO s"
        return self.dice.choice([insert, insert, update, delete, undone])

    def transaction(self):
        db, dice = self.db, self.dice
        db.execute("BEGIN")
        for _ in range(dice.randint(1, 4)):
            db.execute(self.statement())
            time.sleep(dice.choice([0, 0, 0, 0.01]))
        state = Counter(db.execute(f"SELECT * FROM t WHERE writer = {self.number}"))
        ending, prepared = dice.choice(["COMMIT"] * 5 + ["ROLLBACK"]), ""
        if dice.random() < 0.2:
            db.execute(f"PREPARE TRANSACTION 'writer {self.number}'")
            prepared = f" PREPARED 'writer {self.number}'"
            time.sleep(0.005)
        before = value(db, "SELECT clock_timestamp()")
        db.execute(ending + prepared)
        if ending == "COMMIT":
            self.states.append((state, before, value(db, "SELECT clock_timestamp()")))

    def run(self, stop):
        while not stop.is_set():
            self.transaction()

    def possible_states(self, instant):
        surely = sum(after <= instant for _, _, after in self.states[1:])
        perhaps = sum(before <= instant for _, before, _ in self.states[1:])
        return [state for state, _, _ in self.states[surely : perhaps + 1]]


def read(db, instant):
    return Counter(db.execute("SELECT * FROM protonbase.as_of(NULL::t, %s)", [instant]))


@pytest.mark.parametrize(
    "definition",
    [
        "(writer int, id int, n int, PRIMARY KEY (writer, id)) USING protonbase",
        "(writer int, id int, n int) USING protonbase",
        "(writer int, id int, n int, PRIMARY KEY (id, writer)) USING heap",
    ],
    ids=["access_method", "no_key", "triggers"],
)
def test_past_is_exact_and_never_changes(db, cluster, definition):
    db.execute(f"CREATE TABLE t {definition}")
    create_view(db, "v", QUERY)
    seed = db.info.server_version // 10000
    writers = [Writer(cluster.connect("test"), number, seed) for number in range(WRITERS)]
    dice, stop, answers = random.Random(seed), threading.Event(), {}
    with ThreadPoolExecutor(WRITERS) as pool:
        running = [pool.submit(writer.run, stop) for writer in writers]
        try:
            while len(answers) < 150:
                time.sleep(dice.random() / 100)
                instant = value(db, "SELECT clock_timestamp()")
                answers[instant] = read(db, instant)
                if dice.random() < 0.1:
                    db.execute("REFRESH MATERIALIZED VIEW v; SELECT protonbase.prune()")
        finally:
            stop.set()
    for writer in running:
        writer.result()

    db.execute("VACUUM FULL t")
    for instant, answer in answers.items():
        assert read(db, instant) == answer
        for writer in writers:
            its_rows = Counter({row: n for row, n in answer.items() if row[0] == writer.number})
            assert its_rows in writer.possible_states(instant)
    assert len({frozenset(answer.items()) for answer in answers.values()}) > 10
    refresh_and_check(db, {"v": QUERY})
