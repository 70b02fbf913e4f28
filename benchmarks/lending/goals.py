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
    (1, "What is branch BR-3 called?", ["Orchard"]),
    (1, "Tell me the year in which B-371 came out.", ["1995"]),
    (1, "Does card 40017 owe anything, and how much?", [r"4\.5"]),
    (1, "Put book B-322 on hold for member M-74.", ("reserve_book", "M-74", "B-322")),
    (2, "Is Winter Ledger a long book? Give me its page count.", ["531"]),
    (2, "I have card 40692. How late is my home branch open?", ["17:30|5:30"]),
    (2, "What is the title of the one book that member M-93 has out?", ["Copper Hours"]),
    (2, "Member M-61 wants more time with their book. Extend it.", ("renew_loan", "L-501")),
    (3, "How many pages are in the book that card 40017 took out?", ["412"]),
    (3, "At which branch can I find Copper Hours? I need its name.", ["Harbour"]),
    (3, "Please renew the loan on my card, number 40692.", ("renew_loan", "L-552")),
    (3, "Card 40238 is late with a book. What year is that book from?", ["1969"]),
    (4, "Card 40017 has one book out. What number do I call for that book's branch?", ["555-0178"]),
    (4, "Name the branch that the overdue book on card 40455 belongs to.", ["Orchard"]),
    (4, "Card 40692 borrowed a book. At what time does that book's branch shut?", ["17:30|5:30"]),
]
