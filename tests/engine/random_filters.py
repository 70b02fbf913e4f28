"""Filters whose steps are known, and whose fields, texts and functions bear the same names."""

IDS = ["id", "rows", "length", "größe"]
# <a>, <b> and <c> are steps.
FORMS = [
    "${<a>.rows[?id == ${<b>.id}].rows}",
    "${ length(<a>.rows[?length > 1 && id != 'rows']) }",
    "${<a>.rows[].{id: id, rows: ${<b>.length}, length: '${<c>.id} $${id} }'}}",
    "${[<a>.id, <b>.rows[0].id, length(<c>.rows)] | [0]}",
    "${{id: <a>.id, rows: <b>.rows | [0].length, length: <c>.length}}",
    "${max_by(<a>.rows, &length).id || <b>.id}",
    "${[sort_by(<a>.rows, length)[0].id, map(&id, <b>.rows), <c>.id]}",
    '${<a>.rows[?contains(${<b>.rows[?id != `"id"`].id}, id) or length == 2] | length(@)}',
    "${(<a>.missing || <b>).rows[:1]}",
    '${"<a>".rows[?id != "größe"].[id, rows]}',
    "${<a>.rows[${<b>.zero}].id}",
    "$${id} rows ${<a>.id} it's ${<b>['rows'][0].id}",
]


def value_of(number):
    rows = [{"id": f"{number}-{n}", "rows": n, "length": n + number} for n in range(3)]
    return {"id": f"{number}-1", "rows": rows, "length": number, "zero": 0}


def random_text(rng):
    """A text with references, and the steps that they name."""
    text, named = " and ".join(rng.sample(FORMS, rng.randint(1, 3))), set()
    for slot in ("<a>", "<b>", "<c>"):
        while slot in text:
            named.add(id_ := rng.choice(IDS))
            text = text.replace(slot, id_, 1)
    return text, named
