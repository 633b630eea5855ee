"""Input size limits and default job limits. docs/configuration.md documents them."""

MIB = 1 << 20

MAX_BODY_BYTES = 32 * MIB
MAX_CASE_BYTES = 8 * MIB  # a case is parsed in one call, which blocks other requests
MAX_HEADER_BYTES = 64 * 1024
MAX_PREFIX_EVENTS = 10_000
MAX_BATCH_CASES = 5_000
MAX_TOP_K = 50
MAX_OUTCOMES = 100
MAX_NAME_CHARACTERS = 1_000

MAX_LOG_BYTES = 8192 * MIB  # after decompression
MAX_LOG_ACTIVITIES = 5_000
# A worksheet's used rows times its used columns may not exceed the larger of these two limits.
MAX_SPARSE_SHEET_CELLS = 1 << 23
MAX_SHEET_CELLS_PER_VALUE = 100

MAX_NET_BYTES = 16 * MIB
MAX_NET_NODES = 10_000
MAX_NET_NESTING_DEPTH = 50
MAX_NET_TOKENS = 1_000_000

DEFAULT_AUDIT_TIMEOUT_SECONDS = 120.0
DEFAULT_AUDIT_MEMORY_MEGABYTES = 2_000
