"""Thirty model-written goals, one to four calls deep. Prompts may be tuned on the first half only.

Each has its depth, and the texts that its answer must hold or the one write that it must make.
"""

TUNING = [
    (1, "When does branch BR-2 close?", ["19:15|7:15"]),
    (1, "How many pages does book B-347 have?", ["531"]),
    (1, "How much does the holder of card 40238 owe in fines?", ["12.25"]),
    (1, "Renew loan L-533.", ("renew_loan", "L-533")),
    (2, "In which year was Salt Roads published?", ["1987"]),
    (2, "What is the phone number of the home branch of card 40017?", ["555-0193"]),
    (2, "When is the book on card 40692 due?", ["18 May|May 18"]),
    (2, "Reserve Night Ferry for card 40238.", ("reserve_book", "M-74", "B-389")),
    (3, "What is the title of the book that is on loan to card 40017?", ["Salt Roads"]),
    (3, "When does the branch that shelves Winter Ledger close?", ["20:45|8:45"]),
    (3, "Renew the overdue loan on card 40238.", ("renew_loan", "L-514")),
    (3, "Which book on card 40455 is overdue? Give its title.", ["Night Ferry"]),
    (4, "What is the name of the branch that shelves the book on card 40692?", ["Harbour"]),
    (
        4,
        "Give the phone number of the branch that shelves the overdue book on card 40238.",
        ["555-0193"],
    ),
    (4, "When does the branch close that shelves the book on loan to card 40017?", ["19:15|7:15"]),
]
REPORT = [
    (1, "What is the phone number of branch BR-1?", ["555-0141"]),
    (1, "What is the title of book B-358?", ["A Map of Rain"]),
    (1, "What fines does card 40455 have?", ["7.75"]),
    (1, "Please reserve book B-310 for member M-93.", ("reserve_book", "M-93", "B-310")),
    (2, "How long is The Glass Orchid, in pages?", ["268"]),
    (2, "My card is 40455. What is my home branch called?", ["Old Mill"]),
    (2, "By when must card 40017 bring its book back?", ["14 March|March 14"]),
    (2, "I hold card 40017 and want Copper Hours reserved.", ("reserve_book", "M-61", "B-371")),
    (3, "In which year was the book on card 40692 published?", ["1995"]),
    (3, "Which number do I ring to reach the branch that has A Map of Rain?", ["555-0178"]),
    (3, "Card 40455 has a loan that is late. Renew that one only.", ("renew_loan", "L-546")),
    (3, "Name both books that card 40238 has borrowed.", ["Winter Ledger", "A Map of Rain"]),
    (
        4,
        "Until what time can I return the late book on card 40455 to the branch that shelves it?",
        ["20:45|8:45"],
    ),
    (4, "Which branch, by name, shelves the book that card 40017 has borrowed?", ["Old Mill"]),
    (
        4,
        "What is the phone number of the branch that shelves the book on card 40692?",
        ["555-0141"],
    ),
]
