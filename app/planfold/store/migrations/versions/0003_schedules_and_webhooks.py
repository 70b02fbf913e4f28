"""Schedules, and the deliveries that are owed to webhooks."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, ForeignKey, Integer, Text

revision = "0003"
down_revision = "0002"


def upgrade(op: Operations) -> None:
    last_run = ForeignKey("runs.id", ondelete="SET NULL", deferrable=True, initially="DEFERRED")
    op.create_table(
        "schedules",
        Column("owner", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("cron", Text, nullable=False),
        Column("timezone", Text, nullable=False),
        Column("request", Text, nullable=False),
        Column("next_at", Double, nullable=False),
        Column("skipped", Integer, nullable=False),
        Column("last_run_id", Text, last_run),
        Column("error", Text),
    )
    op.create_index("schedules_by_time", "schedules", ["next_at"])
    op.create_index("schedules_by_run", "schedules", ["last_run_id"])
    op.create_table(
        "deliveries",
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        Column("seq", Integer, primary_key=True, autoincrement=False),
        Column("webhook", Text, primary_key=True),
        Column("due_at", Double),
        Column("failures", Integer, nullable=False),
        Column("failing_since", Double),
        Column("error", Text),
    )
    op.create_index("deliveries_by_time", "deliveries", ["webhook", "due_at"])
