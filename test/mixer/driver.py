"""Interleaves the statements of several sessions, from one thread.

A session is a coroutine that awaits Session.run().  A step sends the next statement of one
session, and lasts until every statement under way has finished or waits for a lock.  So the
dice alone decide the order of events.  When racing, a step waits for nothing.
"""

import os
import select
import signal
import time
import types
from collections import Counter
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus

from cluster import wait_until

HANG_SECONDS = 120
DEADLOCK, CANCELED, SERIALIZATION = "40P01", "57014", "40001"


class Failure(Exception):
    """The product broke a promise."""


class Refused(Exception):
    """A statement failed in a way that its author allowed for."""

    def __init__(self, sqlstate, message):
        super().__init__(f"{sqlstate} {message}")
        self.sqlstate = sqlstate

    def is_among(self, refusals):
        """Each of them is a SQLSTATE, its class, or part of a message."""
        return any(
            self.sqlstate.startswith(r) if r[0].isdigit() else r in str(self) for r in refusals
        )


@types.coroutine
def next_turn(sql):
    return (yield sql)


class Session:
    def __init__(self, name, connection, dice):
        self.name, self.connection, self.dice = name, connection, dice
        self.pid = connection.info.backend_pid
        # How likely it is to be given the next step, against 1 for most.
        self.pace = 1
        # Whether its transaction has one snapshot, and so may fail to serialize.
        self.keeps_snapshot = False
        # Whether nothing else happened during its last statement.
        self.was_alone = False

        # The rest is the driver's.
        self.coroutine = self.next_sql = self.error = None
        self.rows = []
        self.canceled = False

    def in_transaction(self):
        return self.connection.info.transaction_status != TransactionStatus.IDLE

    async def run(self, sql, *refusals):
        """The rows, as text, of the last of the statements in `sql`.

        Raises Refused for what any client must expect, and for the errors in `refusals`.
        Any other error is a Failure.
        """
        await next_turn(" ".join(sql.split()))
        if self.error is None:
            return self.rows
        allowed = (DEADLOCK, CANCELED, *[SERIALIZATION] * self.keeps_snapshot, *refusals)
        if self.error.is_among(allowed):
            raise self.error
        raise Failure(f"{self.error}\nin {self.name}: {self.next_sql}")

    async def insist(self, sql, *refusals):
        """Repeats a statement until it is not refused."""
        while True:
            with suppress(Refused):
                return await self.run(sql, *refusals)

    def send(self):
        self.rows, self.error, self.canceled = [], None, False
        self.connection.pgconn.send_query(self.next_sql.encode())
        while self.connection.pgconn.flush():
            select.select([], [self.connection], [])

    def receive(self):
        """Takes what the server has sent.  True if the statement has finished."""
        pgconn = self.connection.pgconn
        pgconn.consume_input()
        while not pgconn.is_busy():
            if (result := pgconn.get_result()) is None:
                return True
            if result.status == ExecStatus.FATAL_ERROR:
                sqlstate = result.error_field(DiagnosticField.SQLSTATE) or b"08006"
                self.error = Refused(sqlstate.decode(), result.error_message.decode().strip())
            self.rows = [
                tuple((result.get_value(i, j) or b"").decode() for j in range(result.nfields))
                for i in range(result.ntuples)
            ]
        return False


class Driver:
    def __init__(self, cluster, dbname, dice, racing):
        self.cluster, self.dbname, self.dice, self.racing = cluster, dbname, dice, racing
        self.control = cluster.connect(dbname)
        self.sessions, self.under_way = [], []
        self.script = []
        self.counts = Counter()

    def start(self, name, work):
        """Runs the coroutine work(session) on a new connection, from the next step."""
        dice = type(self.dice)(self.dice.random(), self.dice.features)
        session = Session(name, self.cluster.connect(self.dbname), dice)
        session.coroutine = work(session)
        self.sessions.append(session)
        self.resume(session)

    def resume(self, session):
        try:
            session.next_sql = session.coroutine.send(None)
        except StopIteration:
            self.sessions.remove(session)
            session.connection.close()

    def step(self):
        free = [session for session in self.sessions if session not in self.under_way]
        chosen = self.dice.choices(free, [s.pace for s in free])[0] if free else None
        if chosen:
            self.script.append(f"{chosen.name}: {chosen.next_sql};")
            self.counts["steps"] += 1
            self.under_way.append(chosen)
            chosen.send()
        finished = self.wait(for_any=not chosen)
        for session in finished:
            session.was_alone = not self.racing and finished == [chosen]
            if session.error or not (session is chosen or self.racing):
                outcome = str(session.error or "done").partition("\n")[0]
                self.script.append(f"-- {session.name}: {outcome}")
        if chosen in self.under_way and not self.racing:
            self.script.append(f"-- {chosen.name} waits")
            self.counts["waits"] += 1
        for session in finished:
            self.resume(session)

    def wait(self, for_any):
        """The sessions that finish before all come to rest; with `for_any`, at least one."""
        deadline, pause, finished = time.monotonic() + HANG_SECONDS, 0.002, []
        while self.under_way:
            hurry = self.racing and (finished or not for_any)
            connections = [session.connection for session in self.under_way]
            ready = select.select(connections, [], [], 0 if hurry else pause)[0]
            finished += [s for s in self.under_way if s.connection in ready and s.receive()]
            self.under_way = [s for s in self.under_way if s not in finished]
            if hurry or (not ready and (finished or not for_any) and self.is_at_rest()):
                break
            if time.monotonic() > deadline:
                names = [session.name for session in self.under_way]
                raise Failure(f"{names} hang: {self.blockers()}")
            pause = 0.001 if ready else min(2 * pause, 0.05)
        return sorted(finished, key=self.sessions.index)

    def blockers(self):
        query = "SELECT pid, pg_blocking_pids(pid) FROM unnest(%s::int[]) pid"
        return dict(self.control.execute(query, [[session.pid for session in self.under_way]]))

    def is_at_rest(self):
        """Does each statement under way wait for a lock that only a later step can free?"""
        if any(session.canceled for session in self.under_way):
            return False
        blockers = self.blockers()
        ours = {session.pid for session in self.sessions} | {0}  # 0 is a prepared transaction
        if not all(pids and ours.issuperset(pids) for pids in blockers.values()):
            return False
        try:
            TopologicalSorter(blockers).prepare()
        except CycleError:
            return False
        # The server does not report on all sessions at one instant.
        return blockers == self.blockers()

    def cancel(self):
        """Cancels one of the statements under way, if there is any, as a step of its own."""
        if self.under_way:
            session = self.dice.choice(self.under_way)
            self.script.append(f"-- cancel {session.name}")
            self.counts["cancels"] += 1
            self.control.execute("SELECT pg_cancel_backend(%s)", [session.pid])
            session.canceled = True
            for other in self.wait(for_any=False):
                other.was_alone = False
                self.resume(other)

    def crash(self):
        """Ends every session by killing a backend or the server, and waits for recovery."""
        self.counts["crashes"] += 1
        if self.dice.chance(0.3):
            self.script.append("-- kill the server")
            self.cluster.kill()
            self.cluster.start()
        else:
            self.script.append("-- kill a backend")
            with self.cluster.connect(self.dbname) as victim:
                os.kill(victim.info.backend_pid, signal.SIGKILL)
                wait_until(lambda: not answers(self.control))
        self.close()
        wait_until(self.reconnect)

    def reconnect(self):
        with suppress(psycopg.OperationalError):
            self.control = self.cluster.connect(self.dbname)
        return not self.control.closed

    def close(self):
        for session in self.sessions:
            session.coroutine.close()
            session.connection.close()
        self.sessions, self.under_way = [], []
        self.control.close()


def answers(connection):
    with suppress(psycopg.OperationalError):
        connection.execute("SELECT")
    return not connection.closed
