"""Uploads and artifacts."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, Text

revision = "0004"
down_revision = "0003"


def upgrade(op: Operations) -> None:
    op.create_table(
        "files",
        Column("id", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("bytes", BigInteger),
        Column("made_by", Text, ForeignKey("runs.id", ondelete="CASCADE")),
        Column("is_transient", Boolean, nullable=False),
        Column("created_at", Double, nullable=False),
    )
    op.create_index("files_by_maker", "files", ["made_by", "owner", "id"])
    op.create_table(
        "file_parts",
        Column("file_id", Text, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "run_files",
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        Column("file_id", Text, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    )
    op.create_index("runs_by_file", "run_files", ["file_id"])
