"""The table definitions. Every change requires a migration."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


def _build_required_column(name: str, column_type: sa.types.TypeEngine[Any], **options: Any) -> sa.Column[Any]:
    return sa.Column(name, column_type, nullable=False, **options)


audits = sa.Table(
    "audits",
    metadata,
    _build_required_column("number", sa.Integer(), primary_key=True),
    _build_required_column("id", sa.String(32), unique=True),
    _build_required_column("model", sa.String(64), index=True),
    _build_required_column("summary", sa.Text()),
    _build_required_column("result", sa.Text()),
    _build_required_column("net", sa.LargeBinary()),  # the uploaded file
    _build_required_column("silent_labels", sa.JSON()),
)
pins = sa.Table(
    "pins",
    metadata,
    _build_required_column("model", sa.String(64), primary_key=True),
    _build_required_column("version", sa.String(16)),
    _build_required_column("bundle_id", sa.String(32), server_default=""),
)
api_keys = sa.Table(
    "api_keys",
    metadata,
    _build_required_column("id", sa.String(16), primary_key=True),
    _build_required_column("name", sa.Text()),
    _build_required_column("digest", sa.String(64), unique=True),
    _build_required_column("scopes", sa.JSON()),
    _build_required_column("created_at", sa.DateTime(timezone=True)),
    _build_required_column("revoked", sa.Boolean()),
)
feedback = sa.Table(
    "feedback",
    metadata,
    _build_required_column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
    _build_required_column("model", sa.String(64)),
    _build_required_column("version", sa.String(16)),
    _build_required_column("bundle_id", sa.String(32), server_default=""),
    _build_required_column("digest", sa.String(64)),  # hash of the case, for deduplication
    _build_required_column("figures", sa.JSON()),
    sa.UniqueConstraint("model", "version", "bundle_id", "digest", name="feedback_once"),
    sa.Index("feedback_latest", "model", "version", "number"),
)
