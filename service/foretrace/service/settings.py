"""Service settings. The alias of each field is its environment variable."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from foretrace.bundle.store import DEFAULT_STORE
from foretrace.core import limits
from foretrace.core.cpu_count import count_usable_cpus


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True)

    store: Annotated[str, Field(alias="FORETRACE_STORE")] = DEFAULT_STORE
    # SQLAlchemy URL. Default: a SQLite file in the store.
    database: Annotated[SecretStr | None, Field(alias="FORETRACE_DATABASE")] = None
    device: Annotated[Literal["auto", "cpu", "cuda"], Field(alias="FORETRACE_DEVICE")] = "auto"
    # ONNX Runtime threads per batch.
    onnx_thread_count: Annotated[PositiveInt, Field(alias="FORETRACE_THREADS")] = 1
    # Concurrent batches per worker process. Default: `compute_batch_concurrency`.
    batch_concurrency: Annotated[PositiveInt | None, Field(alias="FORETRACE_BATCHES_AT_ONCE")] = None
    # Disables API key checks.
    is_open: Annotated[bool, Field(alias="FORETRACE_OPEN")] = False
    # Comma-separated `Host` header values that are accepted with `is_open`, in addition to loopback.
    allowed_hosts: Annotated[str, Field(alias="FORETRACE_ALLOWED_HOSTS")] = ""
    # Path prefix under which a reverse proxy exposes the service.
    root_path: Annotated[str, Field(alias="FORETRACE_ROOT_PATH")] = ""
    # Maximum queued single requests per worker process. Multiplied by 8 if `device` is "cuda".
    queue_size: Annotated[PositiveInt, Field(alias="FORETRACE_QUEUE_SIZE")] = 256
    # Maximum total cases of concurrent batch and feedback requests per worker process.
    max_bulk_case_count: Annotated[PositiveInt, Field(alias="FORETRACE_BATCH_CASES")] = 4 * limits.MAX_BATCH_CASES
    # Maximum total size of buffered request bodies per worker process.
    max_upload_megabytes: Annotated[PositiveInt, Field(alias="FORETRACE_UPLOAD_MEGABYTES")] = (
        4 * limits.MAX_BODY_BYTES // limits.MIB
    )
    # Maximum time without data from a client during a request.
    read_timeout_seconds: Annotated[PositiveFloat, Field(alias="FORETRACE_READ_SECONDS")] = 20
    audit_concurrency: Annotated[PositiveInt, Field(alias="FORETRACE_AUDITS_AT_ONCE")] = 1
    audit_queue_size: Annotated[PositiveInt, Field(alias="FORETRACE_AUDITS_WAITING")] = 8
    audit_timeout_seconds: Annotated[PositiveFloat, Field(alias="FORETRACE_AUDIT_SECONDS")] = (
        limits.DEFAULT_AUDIT_TIMEOUT_SECONDS
    )
    audit_memory_limit_megabytes: Annotated[PositiveInt, Field(alias="FORETRACE_AUDIT_MEGABYTES")] = (
        limits.DEFAULT_AUDIT_MEMORY_MEGABYTES
    )
    # Interval between reloads of the store, the pins and the API keys.
    poll_interval_seconds: Annotated[PositiveFloat, Field(alias="FORETRACE_POLL_SECONDS")] = 1.0
    is_access_log_enabled: Annotated[bool, Field(alias="FORETRACE_ACCESS_LOG")] = True

    @field_validator("root_path")
    @classmethod
    def _normalize_root_path(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @classmethod
    def from_environment(cls, **overrides: Any) -> "ServiceSettings":
        """Read the environment variables. `overrides`, by field name, take precedence."""
        return cls(**cls._map_to_aliases(overrides))

    @classmethod
    def from_values(cls, **values: Any) -> "ServiceSettings":
        """Return `values` and the defaults, without validation. Environment variables are ignored."""
        return cls.model_construct(**cls._map_to_aliases(values))

    @classmethod
    def _map_to_aliases(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Replaces `validate_by_name`, with which each field name would also be an environment variable."""
        return {str(cls.model_fields[name].alias): value for name, value in values.items()}

    @property
    def database_url(self) -> str | None:
        return self.database.get_secret_value() if self.database else None

    def compute_batch_concurrency(self, worker_count: int) -> int:
        """Divide the usable CPUs among `worker_count` processes, with `onnx_thread_count` CPUs per batch."""
        return max(1, count_usable_cpus() // (worker_count * self.onnx_thread_count))

    def to_environment(self) -> dict[str, str]:
        """Return all settings as environment variables. An unset one is empty, which overrides an inherited value."""
        values = self.model_dump(by_alias=True) | {"FORETRACE_DATABASE": self.database_url}
        return {name: "" if value is None else str(value) for name, value in values.items()}
