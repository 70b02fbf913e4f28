"""Runs with their journals and decisions, recipes, and memories."""

from alembic.operations import Operations
from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def _run_id() -> Column[str]:
    return Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


def upgrade(op: Operations) -> None:
    op.create_table(
        "runs",
        Column("id", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("strategy", Text, nullable=False),
        Column("goal", Text, nullable=False),
        Column("summary", Text, nullable=False),
        Column("last_seq", Integer, nullable=False),
        Column("decision_count", Integer, nullable=False),
        Column("idempotency_key", Text),
        Column("request_digest", Text),
        Column("is_served", Boolean, nullable=False),
        Column("epoch", Integer, nullable=False),
        Column("lease_until", Double),
        Column("crashes", Integer, nullable=False),
        Column("finished_at", Double),
    )
    op.create_index("runs_by_owner", "runs", ["owner", "id"])
    op.create_index("runs_by_status", "runs", ["status", "owner"])
    op.create_index("runs_by_end", "runs", ["finished_at"])
    op.create_index("runs_by_key", "runs", ["owner", "idempotency_key"], unique=True)
    op.create_table("requests", _run_id(), Column("request", Text, nullable=False))
    op.create_table(
        "entries",
        _run_id(),
        Column("seq", Integer, primary_key=True, autoincrement=False),
        Column("type", Text, nullable=False),
        Column("event", Text, nullable=False),
        Column("key", Text),
        Column("data", Text),
    )
    op.create_table(
        "decisions",
        _run_id(),
        Column("request_id", Text, primary_key=True),
        Column("decision", Text, nullable=False),
    )
    op.create_table(
        "recipes",
        Column("owner", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("recipe", Text, nullable=False),
    )
    op.create_table(
        "items",
        Column(
            "namespace", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True
        ),
        Column("key", Text, primary_key=True),
        Column("value", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("updated_at", Double, nullable=False),
    )
