"""The base class of Pydantic models whose keys are stored or public."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class AliasedModel(BaseModel):
    """A field is serialized under its alias. To rename a field, keep its key with `Field(alias=...)`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    def replace_fields(self, **values: Any) -> Self:
        """Return a copy with `values`. Unlike `model_copy(update=...)`, it rejects an unknown field name."""
        if unknown_names := values.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown_names))}.")
        return self.model_copy(update=values)
