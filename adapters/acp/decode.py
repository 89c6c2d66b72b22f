"""An editor's prompt as a message: its text, and its files."""

import base64
import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import schema

from profiles.base.errors import HermesError
from profiles.content import File

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def read_prompt(blocks: Sequence[Block]) -> tuple[str, list[File]]:
    """A file that is mentioned stands in the sentence by its path, and its text follows."""
    words, quoted, files = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock() | schema.AudioContentBlock():
                files.append(File(block.type, _decoded(block.data)))
            case schema.ResourceContentBlock():
                words.append(f"`{_place(block.uri)}`")
            case schema.EmbeddedResourceContentBlock(resource=resource):
                words.append(f"`{_place(resource.uri)}`")
                if isinstance(resource, schema.TextResourceContents):
                    quoted.append(f"{words[-1]}:\n{fenced(resource.text)}")
                else:
                    files.append(File(_place(resource.uri), _decoded(resource.blob)))
    sentence = ""
    for word in words:
        joined = not sentence or sentence[-1].isspace() or re.match(r"[\s,.?!:;]|$", word)
        sentence += word if joined else f" {word}"
    if not sentence.strip() and not files:
        raise HermesError("The message is empty.")
    return "\n\n".join([sentence, *quoted]), files


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _place(uri: str) -> str:
    if not uri.startswith("file:"):
        return uri
    pieces = urlsplit(uri)
    return "#".join(filter(None, (unquote(pieces.path), pieces.fragment)))  # such as #L3:9


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise HermesError("An attached file is damaged. Attach it again.") from None
