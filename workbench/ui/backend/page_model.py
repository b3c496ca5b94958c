"""What the page's messages have in common."""

from typing import Annotated

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field


class PageModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class UploadedFile(PageModel):
    name: Annotated[str, Field(max_length=300)]
    data: Base64Bytes
