"""The stored format. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

runs = Table(
    "runs",
    metadata,
    # Ids sort by the time of creation.
    Column("id", Text, primary_key=True),
    # Empty where the service has no keys.
    Column("owner", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("strategy", Text, nullable=False),
    # In lower case, for searching.
    Column("goal", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("last_seq", Integer, nullable=False),
    Column("decision_count", Integer, nullable=False),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    # False for a run of the command line or an Agent, whose tools a service may not have.
    Column("is_served", Boolean, nullable=False),
    # Rises with each claim. Only the holder of the latest can store anything.
    Column("epoch", Integer, nullable=False),
    Column("lease_until", Double),
    # Workers lost since the run last got something done.
    Column("crashes", Integer, nullable=False),
    Column("finished_at", Double),
    Index("runs_by_owner", "owner", "id"),
    Index("runs_by_status", "status", "owner"),
    Index("runs_by_end", "finished_at"),
    Index("runs_by_key", "owner", "idempotency_key", unique=True),
)

# Apart from `runs`, whose row is rewritten at every step, since a ready plan can be large.
requests = Table(
    "requests",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("request", Text, nullable=False),
)

entries = Table(
    "entries",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("type", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("key", Text),
    Column("data", Text),
)

decisions = Table(
    "decisions",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("request_id", Text, primary_key=True),
    Column("decision", Text, nullable=False),
)

# A thread is its turns: one for each of its runs.
turns = Table(
    "turns",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("owner", Text, nullable=False),
    Column("thread_id", Text, nullable=False),
    Column("number", Integer, nullable=False),
    # Both are null until the run has ended.
    Column("facts", Text),
    Column("words", Text),
    Index("turns_by_thread", "owner", "thread_id", "number", unique=True),
)

# Encrypted, and deleted when their run ends.
secrets = Table(
    "secrets",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("sealed", Text, nullable=False),
)

recipes = Table(
    "recipes",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("recipe", Text, nullable=False),
)

schedules = Table(
    "schedules",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("cron", Text, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("next_at", Double, nullable=False),
    Column("skipped", Integer, nullable=False),
    # Deferred, since a due time is claimed just before its run is added.
    Column(
        "last_run_id",
        Text,
        ForeignKey("runs.id", ondelete="SET NULL", deferrable=True, initially="DEFERRED"),
    ),
    Column("error", Text),
    Index("schedules_by_time", "next_at"),
    Index("schedules_by_run", "last_run_id"),
)

# An event that a webhook has not taken yet.
deliveries = Table(
    "deliveries",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("webhook", Text, primary_key=True),
    # When to try, or try again. Null once it is given up.
    Column("due_at", Double),
    Column("failures", Integer, nullable=False),
    Column("failing_since", Double),
    Column("error", Text),
    Index("deliveries_by_time", "webhook", "due_at"),
)

files = Table(
    "files",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("name", Text, nullable=False),
    # Null until all its parts are stored.
    Column("bytes", BigInteger),
    # The run whose artifact it is. Null for an upload.
    Column("made_by", Text, ForeignKey("runs.id", ondelete="CASCADE")),
    # Whether it is deleted with the last run that has it.
    Column("is_transient", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("files_by_maker", "made_by", "owner", "id"),
)

file_parts = Table(
    "file_parts",
    metadata,
    Column("file_id", Text, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

# The uploads that each run can read.
run_files = Table(
    "run_files",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("file_id", Text, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Index("runs_by_file", "file_id"),
)

# LangGraph's store, which holds memories.
items = Table(
    "items",
    metadata,
    # Each label with a dot after it. In byte order, so that a prefix is a range of the index.
    Column("namespace", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
)
