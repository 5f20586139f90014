"""What all settings share. The text under each field is its description in `docs/settings.md`."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
)

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=2048)]

# Marks for `Annotated`, which keep checkpoints valid and DVC's stages fresh across releases.
# A field that came after the first release. Its default must do what was done without the field.
# While it has that default, it is left out of every dump, and so out of keys, plans and cards.
ADDED = "added"
# A field that changes no result, and so is never part of a key.
NOT_IN_KEY = "not in key"


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def added_defaults(cls) -> dict[str, Any]:
        """The value that each `ADDED` field had in effect before it existed."""
        return {
            name: field.get_default(call_default_factory=True)
            for name, field in cls.model_fields.items()
            if ADDED in field.metadata
        }

    def as_key(self) -> dict[str, Any]:
        """All that decides a result, as JSON values. It is for hashing, not for reading back."""
        return self.model_dump(mode="json", context=NOT_IN_KEY)

    def presets(self) -> dict[str, Any]:
        """The values that reading gives to absent fields, where they replace the defaults."""
        return {}

    @model_serializer(mode="wrap")
    def _leave_out(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        is_key = info.context == NOT_IN_KEY
        presets = {} if is_key else self.presets()  # a dump must read back as it was
        left_out = {
            name
            for name, default in self.added_defaults().items()
            if getattr(self, name) == default == presets.get(name, default)
        }
        if is_key:
            fields = type(self).model_fields
            left_out |= {name for name, field in fields.items() if NOT_IN_KEY in field.metadata}
        return {name: value for name, value in dump(self).items() if name not in left_out}
