"""Move the AVATAR score of stored audits from `generalization`, which is now a different metric, to `avatar`."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"
audits = sa.table("audits", sa.column("number"), sa.column("summary"), sa.column("result"))


def _move_score_to_avatar(audit_json: str) -> str:
    audit = json.loads(audit_json)
    audit["avatar"] = audit["generalization"]
    if audit["method"] == "exact":
        audit["generalization"] = None
    if bounds := audit.get("bounds"):
        bounds["avatar"], bounds["generalization"] = bounds["generalization"], None
    return json.dumps(audit)


def upgrade() -> None:
    connection = op.get_bind()
    for number in connection.scalars(sa.select(audits.c.number)).all():
        row_filter = audits.c.number == number
        summary, result = connection.execute(sa.select(audits.c.summary, audits.c.result).where(row_filter)).one()
        connection.execute(
            audits.update()
            .where(row_filter)
            .values(summary=_move_score_to_avatar(summary), result=_move_score_to_avatar(result))
        )
