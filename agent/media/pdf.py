"""The text of a PDF. Run it in a subprocess: a crafted file can take any time and memory."""

import io
from collections.abc import Iterator

from profiles.base.errors import HermesError
from profiles.base.text import valid_unicode


def page_texts(data: bytes, first: int, characters: int) -> Iterator[str]:
    """The pages from number `first` on, until they hold more than `characters`."""
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    try:
        pages = PdfReader(io.BytesIO(data)).pages
        for number in range(first, len(pages) + 1):
            text = pages[number - 1].extract_text().strip() or "(No text: it may be a scan.)"
            page = f"[Page {number} of {len(pages)}]\n{text}\n"
            yield valid_unicode(page)
            if (characters := characters - len(page)) < 0:
                return
    except FileNotDecryptedError:
        raise HermesError("The PDF needs a password. Ask for a copy without one.") from None
    except Exception as error:  # the boundary of a parser that fails in many ways on bad input
        raise HermesError("The PDF is damaged or too complex. Ask for another copy.") from error
