"""Small files of the kinds that people send."""

import io

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

OGG = b"OggS" + b"OpusHead OpusTags ENCODER=a printable header " * 40 + bytes(range(256))


def pdf(*texts, password=None):
    def named(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    writer = PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in texts:
        page = writer.add_blank_page(200, 200)
        page.update(named(Resources=named(Font=named(F=font))))
        content = DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def picture(image=None, format="PNG", **options):
    (image or Image.new("RGB", (40, 20), "red")).save(file := io.BytesIO(), format, **options)
    return file.getvalue()
