"""The questions of the db-benchmark in SQL, which DuckDB and Spark's DataFrames both take."""

_IDS = {"id1": "string", "id2": "string", "id3": "string", "id4": "long", "id5": "long", "id6": "long"}
_KEYS = {"id1": "long", "id2": "long", "id3": "long", "id4": "string", "id5": "string", "id6": "string"}
COLUMNS = {
    "groups": _IDS | {"v1": "long", "v2": "long", "v3": "double"},
    "x": _KEYS | {"v1": "double"},
    "small": {name: _KEYS[name] for name in ("id1", "id4")} | {"v2": "double"},
    "medium": {name: _KEYS[name] for name in ("id1", "id2", "id4", "id5")} | {"v2": "double"},
    "big": _KEYS | {"v2": "double"},
}


def _join(table: str, key: str, how: str = "INNER") -> str:
    others = [name for name in COLUMNS[table] if name != key]
    added = ", ".join(f"r.{name} AS {name}_right" if name in COLUMNS["x"] else name for name in others)
    return f"SELECT x.*, {added} FROM x {how} JOIN {table} AS r ON x.{key} = r.{key}"


QUESTIONS = {
    "g1": "SELECT id1, sum(v1) AS v1 FROM groups GROUP BY id1",
    "g2": "SELECT id1, id2, sum(v1) AS v1 FROM groups GROUP BY id1, id2",
    "g3": "SELECT id3, sum(v1) AS v1, avg(v3) AS v3 FROM groups GROUP BY id3",
    "g4": "SELECT id4, avg(v1) AS v1, avg(v2) AS v2, avg(v3) AS v3 FROM groups GROUP BY id4",
    "g5": "SELECT id6, sum(v1) AS v1, sum(v2) AS v2, sum(v3) AS v3 FROM groups GROUP BY id6",
    "g6": "SELECT id4, id5, median(v3) AS median, stddev(v3) AS sd FROM groups GROUP BY id4, id5",
    "g7": "SELECT id3, max(v1) - min(v2) AS range FROM groups GROUP BY id3",
    "g8": """
        SELECT id6, v3
        FROM (SELECT id6, v3, row_number() OVER (PARTITION BY id6 ORDER BY v3 DESC) AS place FROM groups)
        WHERE place <= 2
    """,
    "g9": "SELECT id2, id4, pow(corr(v1, v2), 2) AS r2 FROM groups GROUP BY id2, id4",
    "g10": """
        SELECT id1, id2, id3, id4, id5, id6, sum(v3) AS v3, count(*) AS n
        FROM groups GROUP BY id1, id2, id3, id4, id5, id6
    """,
    "j1": _join("small", "id1"),
    "j2": _join("medium", "id2"),
    "j3": _join("medium", "id2", "LEFT"),
    "j4": _join("medium", "id5"),
    "j5": _join("big", "id3"),
}
