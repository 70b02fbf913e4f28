SALES = b"country,day,total\nFrance,2024-01-05,10.5\nPeru,2024-02-01,4\nFrance,2024-03-09,2\n"
BY_COUNTRY = "SELECT country, sum(total) AS revenue FROM sales GROUP BY country ORDER BY country"
SUMS = [{"country": "France", "revenue": 12.5}, {"country": "Peru", "revenue": 4}]


def step(id_, tool, **args):
    return {"id": id_, "tool": tool, "args": args}


def plan(*steps):
    return {"steps": list(steps)}


QUERY = plan(step("sums", "sql", query=BY_COUNTRY))
REPORT = plan(
    *QUERY["steps"],
    step("book", "export", rows="${sums}", name="revenue.xlsx"),
    step("save", "write_file", path="revenue.xlsx", content="${book}"),
)


def upload(client, name="sales.csv", content=SALES, **options):
    response = client.post("/v1/files", files={"file": (name, content)}, **options)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def run(client, **request):
    response = client.post("/v1/runs/wait", json=request)
    assert response.status_code == 200, response.text
    return response.json()
