"""Runs one of the queries, and writes its two columns as lines of pairs."""

import sys
from pathlib import Path

import duckdb

REVENUE = "SELECT product, sum(quantity * cents)::BIGINT FROM '{files}' GROUP BY product"

# Python cuts at every kind of space, but a pattern is slow. So the lines are cut at plain spaces, and
# only the distinct pieces at the other kinds.
WORDS = r"""
    WITH lines AS (
        FROM read_csv(
            '{files}', columns = {{line: VARCHAR}}, header = false, auto_detect = false,
            delim = chr(0), quote = '', escape = ''
        )
    ),
    pieces AS (
        SELECT piece, count(*) AS n FROM (SELECT unnest(string_split(line, ' ')) AS piece FROM lines)
        GROUP BY piece
    )
    SELECT word, sum(n)::BIGINT
    FROM (SELECT unnest(regexp_extract_all(piece, '[^\pZ\t\x1f]+')) AS word, n FROM pieces)
    GROUP BY word
"""

STATIONS = """
    SELECT station, json_object('min', min(temperature), 'mean', avg(temperature), 'max', max(temperature))
    FROM read_csv(
        '{files}', columns = {{station: VARCHAR, temperature: DOUBLE}}, header = false, auto_detect = false,
        delim = ';'
    )
    GROUP BY station
"""

QUERIES = {"revenue": REVENUE, "words": WORDS, "stations": STATIONS}

if __name__ == "__main__":
    name, source, output, cores = sys.argv[1:]
    Path(output).mkdir()
    suffix = next(Path(source).iterdir()).suffix
    query = QUERIES[name].format(files=f"{source}/*{suffix}")
    layout = "FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '', ESCAPE ''"
    with duckdb.connect(config={"threads": cores, "preserve_insertion_order": False}) as connection:
        connection.execute(f"COPY ({query}) TO '{output}/part-0' ({layout})")
