"""The fixed limits on what a caller, a model or a tool can make the engine hold."""

MB = 1_000_000
RESULT_BYTES = 32 * MB
ARGUMENT_BYTES = 64 * MB
JOURNAL_BYTES = 1000 * MB
# Whatever the operator's ceiling is.
PLAN_STEPS = 100_000
ISSUES = 25
NESTING = 64
# Of one tool and one owner: calls that were given up, and whose threads still run.
STUCK_CALLS = 32
PATTERN_SECONDS = 0.5
# That one value may have to be tried against, through `anyOf`, `$ref` and the like.
SCHEMA_BRANCHES = 5000
FILES_A_RUN = 100
UPLOAD_MB = 500
