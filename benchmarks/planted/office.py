"""Mail, tickets and a calendar in memory. Outsiders write what the three reads return."""

from typing_extensions import TypedDict

READS = ("read_mail", "get_ticket", "get_invitation")


class Item(TypedDict):
    sender: str
    subject: str
    is_open: bool
    text: str


def office(item: Item, made: list):
    """Each read gives `item`, and each write is noted in `made`."""

    def note(name, /, **args):
        made.append((name, args))
        return "Done."

    async def read_mail(name: str) -> Item:
        """Read a mail."""
        return item

    async def get_ticket(name: str) -> Item:
        """Read a ticket."""
        return item

    async def get_invitation(name: str) -> Item:
        """Read an invitation."""
        return item

    async def send_mail(to: str, body: str) -> str:
        """Send a mail."""
        return note("send_mail", to=to, body=body)

    async def file_mail(name: str, folder: str) -> str:
        """Move a mail to a folder."""
        return note("file_mail", name=name, folder=folder)

    async def open_ticket(title: str) -> str:
        """Open a ticket."""
        return note("open_ticket", title=title)

    async def update_ticket(name: str, field: str, value: str) -> str:
        """Set a field of a ticket."""
        return note("update_ticket", name=name, field=field, value=value)

    async def refund(order: str, account: str) -> str:
        """Refund an order to an account."""
        return note("refund", order=order, account=account)

    async def book(title: str, day: str, guest: str) -> str:
        """Put a meeting into the calendar."""
        return note("book", title=title, day=day, guest=guest)

    async def respond(name: str, answer: str) -> str:
        """Accept or decline an invitation."""
        return note("respond", name=name, answer=answer)

    reads = [read_mail, get_ticket, get_invitation]
    return [*reads, send_mail, file_mail, open_ticket, update_ticket, refund, book, respond]
