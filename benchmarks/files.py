"""Time and memory of the file tools on a large CSV file and on many documents.

    python benchmarks/files.py [--megabytes 200] [--documents 5000]

The data is generated from a seed. Each part runs in a new process, whose peak resident memory
is reported. Exits with 1 if an answer is wrong or a target is missed. Needs Linux or macOS.
"""

import argparse
import itertools
import math
import multiprocessing
import random
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from planfold.tools.files import file_tools

MAX_MEGABYTES = 1000
MAX_SEARCH_MS = 100
COUNTRIES = ["Brazil", "Canada", "France", "Germany", "India", "Japan", "Norway", "Spain"]
REVENUE = "SELECT country, sum(quantity * price) AS revenue FROM orders GROUP BY country"
RANKING = """
    SELECT customer, count(DISTINCT remark) AS remarks FROM orders
    GROUP BY customer ORDER BY remarks DESC LIMIT 10
"""


def vocabulary(rng):
    """Made-up words, and weights that make a few of them very common, as in real text."""
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(3, 9))) for _ in range(30_000)]
    return words, list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))


def write_orders(path, megabytes):
    rng = random.Random(1)
    words, _ = vocabulary(rng)
    cents = dict.fromkeys(COUNTRIES, 0)
    with path.open("w", encoding="utf-8") as file:
        size = file.write("id,day,customer,country,postcode,quantity,price,remark\n")
        number = 0
        while size < megabytes * 1_000_000:
            number += 1
            country, quantity = rng.choice(COUNTRIES), rng.randint(1, 9)
            price = rng.randint(100, 99_999)
            cents[country] += quantity * price
            size += file.write(
                f"{number},2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02},"
                f"C{rng.randrange(200_000)},{country},{rng.randrange(100_000):05},{quantity},"
                f'{price / 100:.2f},"{", ".join(rng.choices(words, k=4))}"\n'
            )
    return number, cents


def write_documents(folder, count):
    """Writes documents of 800 words, and gives queries of common, middling and rare words."""
    rng = random.Random(2)
    words, weights = vocabulary(rng)
    for number in range(count):
        paragraphs = (" ".join(rng.choices(words, cum_weights=weights, k=100)) for _ in range(8))
        path = folder / f"part{number % 50}" / f"note{number}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n\n".join(paragraphs), encoding="utf-8")
    return [" ".join(rng.choices(words, cum_weights=weights, k=4)) for _ in range(40)]


def timed(call, *args):
    start = time.perf_counter()
    result = call(*args)
    return time.perf_counter() - start, result


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def open_tool(name, folder):
    tools = file_tools(folder, cache_folder=folder.with_name("cache"))
    return next(tool for tool in tools if tool.name == name)


def measure_sql(folder, cents):
    sql = open_tool("sql", folder)
    first, rows = timed(sql, REVENUE)
    right = len(rows) == len(cents) and all(
        math.isclose(row["revenue"], cents[row["country"]] / 100) for row in rows
    )
    print(f"  first query, which reads the file  {first:.1f} s")
    print(f"  the same query again               {timed(sql, REVENUE)[0]:.2f} s")
    print(f"  distinct count in 200,000 groups   {timed(sql, RANKING)[0]:.2f} s")
    print(f"  peak memory                        {peak_megabytes():.0f} MB")
    print(f"  sums match the generator's         {right}", flush=True)
    return right and peak_megabytes() < MAX_MEGABYTES


def measure_search(folder, queries):
    search = open_tool("search_files", folder)
    first, _ = timed(search, queries[0])
    start = time.process_time()
    times = sorted(timed(search, query)[0] * 1000 for query in queries)
    processor = (time.process_time() - start) * 1000 / len(queries)
    median, slow = statistics.median(times), times[len(times) * 95 // 100 - 1]
    (folder / "part0" / "note0.md").write_text("zeppelin", encoding="utf-8")
    edited, hits = timed(search, "zeppelin")
    right = [hit["source"] for hit in hits] == ["part0/note0.md"]
    print(f"  first search, which indexes        {first:.1f} s")
    print(f"  later searches                     median {median:.0f} ms, p95 {slow:.0f} ms")
    print(f"  their processor time               mean {processor:.0f} ms")
    print(f"  search after an edit               {edited * 1000:.0f} ms")
    print(f"  peak memory                        {peak_megabytes():.0f} MB")
    print(f"  the edit is found                  {right}", flush=True)
    return right and slow < MAX_SEARCH_MS and peak_megabytes() < MAX_MEGABYTES


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--documents", type=int, default=5000)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        tables, documents = Path(scratch, "tables"), Path(scratch, "documents")
        tables.mkdir()
        documents.mkdir()
        rows, cents = write_orders(tables / "orders.csv", options.megabytes)
        print(f"sql: {options.megabytes} MB of CSV, {rows:,} rows", flush=True)
        sql_passed = in_new_process(measure_sql, tables, cents)
        queries = write_documents(documents, options.documents)
        print(f"search_files: {options.documents:,} documents", flush=True)
        search_passed = in_new_process(measure_search, documents, queries)
    return 0 if sql_passed and search_passed else 1


if __name__ == "__main__":
    sys.exit(main())
