"""Small, real files of each kind that mail carries. The programs in them are a few inert bytes."""

import bz2
import io
import struct
import tarfile
import zipfile
import zlib

import zxingcpp
from PIL import Image

from tests.letters import zipped

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def tarred(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def by_libarchive(kind, files):
    import libarchive

    out = io.BytesIO()
    with libarchive.custom_writer(out.write, kind) as archive:
        for name, content in files.items():
            archive.add_file_from_memory(name, len(content), content)
    return out.getvalue()


def rar(files, encrypted=False):
    """Version 4, with each file stored."""

    def block(kind, flags, fields=b""):
        header = struct.pack("<BHH", kind, flags, 7 + len(fields)) + fields
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    out = b"Rar!\x1a\x07\0" + block(0x73, 0, bytes(6))
    for name, content in files.items():
        sizes = len(content), len(content), 2, zlib.crc32(content), 0, 29, 0x30, len(name), 0x20
        out += (
            block(0x74, 0x8000 | 4 * encrypted, struct.pack("<IIBIIBBHI", *sizes) + name.encode()) + content
        )
    return out + block(0x7B, 0x4000)


def encrypted_zip(name):
    archive = bytearray(zipped({name: b"x" * 100}))
    archive[6] |= 1
    archive[archive.index(b"PK\x01\x02") + 8] |= 1
    return bytes(archive)


def slow_zip(entries=1000, size=4_000_000, last=b"a.txt"):
    """Each entry says that it has one byte, and unpacks to `size` in a step that cannot be interrupted."""
    stream, bodies, index = bz2.compress(bytes(size)), b"", b""
    fields = struct.pack("<HHHIIII", 46, 0, zipfile.ZIP_BZIP2, 0, zlib.crc32(b"\0"), len(stream), 1)
    for name in [b"a.txt"] * (entries - 1) + [last]:
        index += b"PK\x01\x02\x14\0" + fields + struct.pack("<H12xI", len(name), len(bodies)) + name
        bodies += b"PK\x03\x04" + fields + struct.pack("<HH", len(name), 0) + name + stream
    end = struct.pack("<4xHHIIH", entries, entries, len(index), len(bodies), 0)
    return bodies + index + b"PK\x05\x06" + end


def tnef(files):
    def attribute(number, value):
        return struct.pack("<BII", 2, number, len(value)) + value + struct.pack("<H", sum(value) & 0xFFFF)

    return b"\x78\x9f\x3e\x22\x01\0" + b"".join(
        attribute(0x69002, bytes(14))
        + attribute(0x18010, name.encode() + b"\0")
        + attribute(0x6800F, content)
        for name, content in files.items()
    )


def compound(tree):
    """An OLE file. A dict is a folder. Streams are filled to 4,096 bytes, as smaller ones live apart."""
    entries, data, chains, none, end = [], bytearray(), [], 0xFFFFFFFF, 0xFFFFFFFE

    def chained(content):
        first, count = len(chains), -(-len(content) // 512)
        chains.extend([*range(first + 1, first + count), end])
        data.extend(content.ljust(count * 512, b"\0"))
        return first

    def add(name, content, sibling):
        number, child, start, size = len(entries), none, end, 0
        entries.append(b"")
        if isinstance(content, dict):
            for each in content.items():
                child = add(*each, child)
        else:
            start, size = chained(content.ljust(4096, b"\0")), max(len(content), 4096)
        kind = 5 if number == 0 else 1 if isinstance(content, dict) else 2
        fields = name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, none, sibling, child, start, size
        entries[number] = struct.pack("<64sHBBIII36xIQ", *fields)
        return number

    add("Root Entry", tree, none)
    index, table = chained(b"".join(entries)), len(chains)
    header = struct.pack("<16x5H10xII4xIIIIII", 0x3E, 3, 0xFFFE, 9, 6, 1, index, 4096, end, 0, end, 0, table)
    allocation = struct.pack(f"<{table + 1}I", *chains, 0xFFFFFFFD).ljust(512, b"\xff")
    return (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + header).ljust(512, b"\xff") + data + allocation


def outlook_message(name, content, text=""):
    attachment = {"__substg1.0_3707001F": name.encode("utf-16-le"), "__substg1.0_37010102": content}
    return compound(
        {"__attach_version1.0_#00000000": attachment, "__substg1.0_1000001F": text.encode("utf-16-le")}
    )


def qr_code(text, kind="PNG"):
    drawn = memoryview(zxingcpp.create_barcode(text, zxingcpp.QRCode).to_image(scale=4))
    Image.frombytes("L", drawn.shape[::-1], bytes(drawn)).save(out := io.BytesIO(), kind)
    return out.getvalue()


def pdf(text="", link="", code="", catalog="", blank_pages=0):
    """Its last page has the text, a link and a QR code."""
    jpeg = qr_code(code, "JPEG") if code else b""
    side = Image.open(io.BytesIO(jpeg)).width if code else 1
    lines = " ".join(f"<{line.encode('cp1252', 'replace').hex()}> Tj T*" for line in text.split("\n"))
    drawing = f"BT /F 6 Tf 7 TL 20 820 Td {lines} ET {'60 0 0 60 500 30 cm /Q Do' if code else ''}"
    annotation = f"<</Subtype/Link/Rect[0 0 99 99]/A<</S/URI/URI({link})>>>>" if link else ""
    page = "/Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Count {blank_pages + 1}/Kids[{'6 0 R ' * blank_pages}3 0 R]>>",
        f"<<{page}/Contents 4 0 R/Annots[{annotation}]/Resources<</XObject<</Q 5 0 R>>"
        "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>>>",
        f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
        f"<</Subtype/Image/Width {side}/Height {side}/ColorSpace/DeviceGray/BitsPerComponent 8"
        f"/Filter/DCTDecode/Length {len(jpeg)}>>stream\n{jpeg.decode('latin-1')}\nendstream",
        f"<<{page}>>",
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode("latin-1")


def docx(text="", link="", **others):
    runs = "".join(
        f"<w:p><w:r><w:t>{line[:3]}</w:t></w:r><w:r><w:t>{line[3:]}</w:t></w:r></w:p>"
        for line in text.split("\n")
    )
    relation = f'<Relationship Target="{link}" TargetMode="External"/>' if link else ""
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "word/document.xml": f'<w:document xmlns:w="{WORD}">{runs}</w:document>',
            "word/_rels/document.xml.rels": f"<Relationships>{relation}</Relationships>",
            **{f"word/{name.replace('_', '.')}": content for name, content in others.items()},
        }
    )
