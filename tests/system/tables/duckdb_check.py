"""Compares the tables that duckdb.yaml has written with DuckDB's, on the final input."""

import json
from collections import Counter
from decimal import Decimal
from pathlib import Path

import duckdb

database = duckdb.connect()
database.execute("""
CREATE TABLE orders AS FROM read_json('final-orders.jsonl', columns = {
  id: 'bigint', customer: 'bigint', product: 'text', price: 'decimal(18, 2)', weight: 'double',
  tags: 'text[]'});
CREATE TABLE customers AS FROM read_json('final-customers.jsonl',
  columns = {id: 'bigint', country: 'text'});
CREATE VIEW products AS SELECT product, count(*) AS orders, sum(price) AS revenue,
  count(*) FILTER (price > 50), min(price), max(weight), avg(weight), stddev(weight),
  median(weight), count(DISTINCT customer), max_by(price, id) FROM orders GROUP BY product;
CREATE VIEW sizes AS SELECT orders, count(*), sum(revenue) AS revenue,
  coalesce(list(product ORDER BY product) FILTER (product IS NOT NULL), [])
  FROM products GROUP BY orders;
""")

QUERIES = {
    "products": "FROM products",
    "sizes": "FROM sizes",
    "all": "SELECT count(*), sum(revenue) FROM sizes",
    "best": """SELECT *, row_number() OVER (ORDER BY revenue DESC, product) AS rank
        FROM products QUALIFY rank <= 3""",
    "cheapest": """FROM orders
        QUALIFY row_number() OVER (PARTITION BY customer ORDER BY price, id DESC) <= 2""",
    "tags": "SELECT tag, count(*) FROM (SELECT unnest(tags) AS tag FROM orders) GROUP BY tag",
    "left": """SELECT o.id, country FROM orders o LEFT JOIN customers c
        ON customer = c.id AND (country != 'no' OR price > 50)""",
    "full": """SELECT coalesce(customer, id), product, country
        FROM (SELECT customer, product FROM orders WHERE weight > 5)
        FULL JOIN customers ON customer = id""",
    "countries": """SELECT country, sum(price), max(price)
        FROM orders JOIN customers c ON customer = c.id GROUP BY country""",
}


def plain(value):
    if isinstance(value, list | tuple):
        return tuple(plain(item) for item in value)
    return round(float(value), 7) if isinstance(value, Decimal | float) else value


for name, query in QUERIES.items():
    table, deletes = Counter(), 0
    for line in Path(f"{name}.out").read_text().splitlines():
        *row, op = json.loads(line).values()
        table[plain(row)] += {"insert": 1, "delete": -1}[op]
        deletes += op == "delete"
        assert table[plain(row)] >= 0, f"{name} deletes {row}, which it does not have"
    expected = Counter(plain(row) for row in database.execute(query).fetchall())
    assert +table == expected, f"{name} has {table - expected} and lacks {expected - table}"
    assert expected and deletes, f"{name} shows nothing"
