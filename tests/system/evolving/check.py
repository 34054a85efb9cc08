"""Compares the tables of the order pipeline with what DuckDB makes of its events."""

import duckdb

duckdb.execute("""
    CREATE TABLE events AS FROM read_json('events.jsonl');
    CREATE TABLE totals AS FROM read_csv('totals.csv');
    CREATE TABLE alerts AS FROM read_csv('alerts.csv');
    CREATE TABLE right_totals AS
        SELECT shop, epoch("at"::TIMESTAMP)::BIGINT // 60 * 60 AS start,
            count(*) AS orders, sum(cents) AS total, max(cents) AS top
        FROM events WHERE kind = 'order' GROUP BY ALL;
""")


def rows(query):
    return duckdb.sql(query + " ORDER BY ALL").fetchall()


sums = "SELECT shop, start, orders, total FROM "
found, expected = rows(sums + "totals"), rows(sums + "right_totals")
assert found == expected, (set(found) ^ set(expected), len(found), len(expected))

tops = "SELECT shop, start, top FROM "
found = set(rows(tops + "totals WHERE top IS NOT NULL"))
assert found and found <= set(rows(tops + "right_totals")), found

found = rows("SELECT id FROM alerts")
expected = rows("""
    SELECT id FROM events WHERE kind = 'order'
    EXCEPT SELECT id FROM events WHERE kind = 'payment'
""")
assert len(expected) > 50
assert found == expected, (set(found) ^ set(expected), len(found), len(expected))
