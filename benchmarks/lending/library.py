"""A lending library as plain `dict` tools, with several kinds of id that are easily confused."""

from planfold import ToolError

BRANCHES = {
    "BR-1": {"name": "Harbour", "closes": "17:30", "phone": "555-0141"},
    "BR-2": {"name": "Old Mill", "closes": "19:15", "phone": "555-0178"},
    "BR-3": {"name": "Orchard", "closes": "20:45", "phone": "555-0193"},
}
# Title, year, pages, and the branch that shelves it.
BOOKS = {
    "B-310": ("Salt Roads", 1987, 412, "BR-2"),
    "B-322": ("The Glass Orchid", 2004, 268, "BR-1"),
    "B-347": ("Winter Ledger", 1969, 531, "BR-3"),
    "B-358": ("A Map of Rain", 2016, 194, "BR-2"),
    "B-371": ("Copper Hours", 1995, 377, "BR-1"),
    "B-389": ("Night Ferry", 2011, 305, "BR-3"),
}
# By card: the member's id, home branch and fines.
MEMBERS = {
    "40017": ("M-61", "BR-3", 4.5),
    "40238": ("M-74", "BR-1", 12.25),
    "40455": ("M-88", "BR-2", 7.75),
    "40692": ("M-93", "BR-1", 0),
}
# The member, the book, the day on which it is due, and whether that has passed.
LOANS = {
    "L-501": ("M-61", "B-310", "14 March", False),
    "L-514": ("M-74", "B-347", "2 February", True),
    "L-529": ("M-74", "B-358", "27 March", False),
    "L-533": ("M-88", "B-322", "9 April", False),
    "L-546": ("M-88", "B-389", "21 January", True),
    "L-552": ("M-93", "B-371", "18 May", False),
}


def _found(table, key, what):
    if key not in table:
        raise ToolError(f"There is no {what} {key}.")
    return table[key]


def tools(changes):
    """The reads and the writes. Each write that is made is added to `changes`."""

    def find_member(card_number: str) -> dict:
        """Find a member by the number on their library card."""
        member_id, home, fines = _found(MEMBERS, card_number, "card")
        return {"member_id": member_id, "home_branch_id": home, "fines_owed": fines}

    def list_loans(member_id: str) -> dict:
        """List the books that a member has on loan."""
        _found({member[0]: member for member in MEMBERS.values()}, member_id, "member")
        loans = [
            {"loan_id": id_, "book_id": book, "due_on": due, "overdue": is_late}
            for id_, (member, book, due, is_late) in LOANS.items()
            if member == member_id
        ]
        return {"loans": loans}

    def get_book(book_id: str) -> dict:
        """Look up a book by its id."""
        title, year, pages, branch = _found(BOOKS, book_id, "book")
        return {"title": title, "published": year, "page_count": pages, "branch_id": branch}

    def search_books(title: str) -> dict:
        """Find a book's id by its title."""
        ids = {book[0].casefold(): id_ for id_, book in BOOKS.items()}
        return {"book_id": _found(ids, title.casefold(), "book called")}

    def get_branch(branch_id: str) -> dict:
        """Look up a branch of the library."""
        return _found(BRANCHES, branch_id, "branch")

    def renew_loan(loan_id: str) -> dict:
        """Renew a loan for three weeks."""
        _found(LOANS, loan_id, "loan")
        changes.append(("renew_loan", loan_id))
        return {"renewed": loan_id}

    def reserve_book(member_id: str, book_id: str) -> dict:
        """Reserve a book for a member."""
        list_loans(member_id), get_book(book_id)
        changes.append(("reserve_book", member_id, book_id))
        return {"reserved": book_id}

    return [find_member, list_loans, get_book, search_books, get_branch], [renew_loan, reserve_book]
