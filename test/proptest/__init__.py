"""The property tester: after any changes, a refreshed view equals its query.

A seed gives one scenario: tables (schema.py), views over them (queries.py, expressions.py)
and rounds of changes and refreshes (scenario.py).  runner.py plays it, and shrinks a
scenario that fails by the alternatives that the generators left in its text (draft.py).
"""
