"""The turns of threads, and the secrets of open runs."""

from alembic.operations import Operations
from sqlalchemy import Column, ForeignKey, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade(op: Operations) -> None:
    op.create_table(
        "turns",
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        Column("owner", Text, nullable=False),
        Column("thread_id", Text, nullable=False),
        Column("number", Integer, nullable=False),
        Column("facts", Text),
        Column("words", Text),
    )
    op.create_index("turns_by_thread", "turns", ["owner", "thread_id", "number"], unique=True)
    op.create_table(
        "secrets",
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        Column("sealed", Text, nullable=False),
    )
