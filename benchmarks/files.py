"""Processor time and memory of the file tools on large tables and on many documents.

    python benchmarks/files.py [--megabytes 250 1000] [--rows 125000 500000] [--documents 5000]

The data is generated from a seed. Each part runs in a new process, whose peak resident memory
is reported. Exits with 1 if an answer is wrong or a target is missed. Needs Linux or macOS.
"""

import argparse
import csv
import itertools
import math
import multiprocessing
import random
import resource
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from xlsxwriter import Workbook

from planfold.tools.files import file_tools

MAX_MEGABYTES = 1000
MAX_SEARCH_MS = 100
COLUMNS = ["id", "day", "customer", "country", "postcode", "quantity", "price", "remark"]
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


def orders(cents):
    """Endless rows. Each adds its revenue to `cents`."""
    rng = random.Random(1)
    words, _ = vocabulary(rng)
    for number in itertools.count(1):
        country, quantity = rng.choice(COUNTRIES), rng.randint(1, 9)
        price = rng.randint(100, 99_999)
        cents[country] += quantity * price
        day = date(2024, rng.randint(1, 12), rng.randint(1, 28))
        customer, postcode = f"C{rng.randrange(200_000)}", f"{rng.randrange(100_000):05}"
        remark = ", ".join(rng.choices(words, k=4))
        yield number, day, customer, country, postcode, quantity, price / 100, remark


def write_csv(folder, megabytes):
    cents = Counter()
    with (folder / "orders.csv").open("w", encoding="utf-8", newline="") as file:
        writer, rows = csv.writer(file), orders(cents)
        writer.writerow(COLUMNS)
        while file.tell() < megabytes * 1_000_000:
            writer.writerows(itertools.islice(rows, 1000))
    return cents


def write_sheet(folder, count):
    cents = Counter()
    with Workbook(folder / "orders.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.set_column("G:G", None, book.add_format({"num_format": "$0.00"}))
        sheet.write_row(0, 0, COLUMNS)
        for row in itertools.islice(orders(cents), count):
            sheet.write_row(row[0], 0, row)
    return cents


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
    start = time.process_time()
    result = call(*args)
    return time.process_time() - start, result


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def open_tool(name, folder):
    tools = file_tools(folder, cache_folder=folder.with_name("cache"))
    return next(tool for tool in tools if tool.name == name)


def measure_sql(folder, cents):
    from planfold.tools.files.tables.sql import results

    results.MAX_SECONDS = 600  # of the clock, which a busy machine would use up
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
    times = sorted(timed(search, query)[0] * 1000 for query in queries)
    median, slow = statistics.median(times), times[len(times) * 95 // 100 - 1]
    (folder / "part0" / "note0.md").write_text("zeppelin", encoding="utf-8")
    edited, hits = timed(search, "zeppelin")
    right = [hit["source"] for hit in hits] == ["part0/note0.md"]
    print(f"  first search, which indexes        {first:.1f} s")
    print(f"  later searches                     median {median:.0f} ms, p95 {slow:.0f} ms")
    print(f"  search after an edit               {edited * 1000:.0f} ms")
    print(f"  peak memory                        {peak_megabytes():.0f} MB")
    print(f"  the edit is found                  {right}", flush=True)
    return right and slow < MAX_SEARCH_MS and peak_megabytes() < MAX_MEGABYTES


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, nargs="*", default=[250, 1000])
    parser.add_argument("--rows", type=int, nargs="*", default=[125_000, 500_000])
    parser.add_argument("--documents", type=int, default=5000)
    options = parser.parse_args()
    parts = [(f"sql: {n:,} MB of CSV", write_csv, n, measure_sql) for n in options.megabytes]
    parts += [(f"sql: a sheet of {n:,} rows", write_sheet, n, measure_sql) for n in options.rows]
    if n := options.documents:
        parts.append((f"search_files: {n:,} documents", write_documents, n, measure_search))
    passed = []
    for title, write, size, measure in parts:
        print(title, flush=True)
        with TemporaryDirectory() as scratch:
            (folder := Path(scratch, "files")).mkdir()
            passed.append(in_new_process(measure, folder, in_new_process(write, folder, size)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
