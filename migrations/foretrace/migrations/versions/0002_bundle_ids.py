"""Add `bundle_id` to `pins` and `feedback`, because a deleted and retrained model reuses its version numbers.

Existing rows refer to bundles that were published without an id, so they get the empty string.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("pins", "feedback"):
        op.add_column(table, sa.Column("bundle_id", sa.String(32), nullable=False, server_default=""))
    with op.batch_alter_table("feedback") as feedback:
        feedback.drop_constraint("feedback_once", type_="unique")
        feedback.create_unique_constraint("feedback_once", ["model", "version", "bundle_id", "digest"])
