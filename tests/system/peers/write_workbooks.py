"""Writes the workbooks of one test: write_workbooks.py SET DIRECTORY."""

import csv
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

from openpyxl import Workbook
from openpyxl.chart import BarChart
from openpyxl.utils.datetime import CALENDAR_MAC_1904

SHEET = "xl/worksheets/sheet1.xml"


def book(rows, margin=0):
    workbook = Workbook()
    for row in rows:
        workbook.active.append([None] * margin + list(row))
    return workbook


def convert(extension, *names):
    """Has LibreOffice save the files again, into the folder `office`."""
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", extension, "--outdir", "office"]
    subprocess.run([*command, *names], check=True, capture_output=True)


def edit(source, target, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))


def spell(cell):
    return cell.isoformat() if isinstance(cell, date | time) else cell


def table():
    rows = [
        ["id", "code", 'unit\n"price", net', "ok", "day", "at", "clock", "note"],
        [1, "007", 0.1, True, date(2026, 3, 4), datetime(2026, 3, 4), time(8, 30), "a  b\nc"],
        [2, "012", 1.125, False, date(1999, 12, 31), datetime(2026, 3, 4, 8, 0, 1), time(0, 0)],
        [],
        [3, "x", -1500, None, None, datetime(2026, 3, 5, 23, 59, 59), None, "größe <&>"],
        # Its text does not fit into one record of an xls file.
        [4, "y", 2, True, None, None, None, "long" * 2500 + "→" * 5000],
        [5, "z", 3, True, None, None, None, "last"],
    ]
    with Path("table.csv").open("w", newline="", encoding="utf-8") as file:
        for row in rows:
            csv.writer(file).writerow([*map(spell, row), *[None] * (8 - len(row))])
    workbook = book([[], [], *rows[:3], rows[0], *rows[3:]], margin=2)
    workbook.active["A1"] = "Orders in March"
    workbook.create_sheet("Empty")
    hidden = workbook.create_sheet("Lookup")
    hidden.append(["key"])
    hidden.append([9])
    hidden.sheet_state = "hidden"
    workbook.save("table.xlsx")
    workbook.epoch = CALENDAR_MAC_1904
    workbook.save("mac.xlsx")
    workbook.create_chartsheet("Chart").add_chart(BarChart())
    workbook.iso_dates = True
    workbook.save("iso.xlsx")
    formulas = [["id", "sum", "took"], [1, "=0.1+0.2", timedelta(hours=36)], [2, "=1/0"]]
    book([*formulas, [3, '=""']]).save("formulas.xlsx")
    for extension in ["xlsx", "xls", "ods"]:
        convert(extension, "table.xlsx", "mac.xlsx", "formulas.xlsx")

    xls = Path("office/table.xls").read_bytes()
    Path("cut.xls").write_bytes(xls[: len(xls) // 2])
    entry = xls.index("Workbook".encode("utf-16-le"))
    for name, stream in [("password.xlsx", "EncryptedPackage"), ("letter.doc", "WordDocument")]:
        label = stream.encode("utf-16-le")
        field = label.ljust(64, b"\0") + struct.pack("<H", len(label) + 2)
        Path(name).write_bytes(rename_only_stream(xls, entry, field))
    filled = b'<table:table-cell table:number-columns-repeated="9999" office:value="1"/>'
    row = b'<table:table-row table:number-rows-repeated="999999">%s</table:table-row>' % filled
    edit("office/formulas.ods", "repeats.ods", "content.xml", insert(row, b"</table:table>"))


def rename_only_stream(xls, entry, name_field):
    """Makes the directory entry at `entry` the root's only child, under another name."""
    root, data = xls.index("Root Entry".encode("utf-16-le")), bytearray(xls)
    data[entry : entry + 66] = name_field
    data[entry + 67 : entry + 76] = b"\1" + b"\xff" * 8
    data[root + 76 : root + 80] = struct.pack("<I", (entry - root) // 128)
    return data


def insert(text, before):
    return lambda xml: xml.replace(before, text + before, 1)


def binary():
    """No free program writes xlsb."""

    def record(kind, data=b""):
        head = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*head, len(data)]) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(0x81) + record(0x94, bytes(16)) + record(0x91)
    for number, row in enumerate([["id", "name"], [1, "Ann"], [2.5, "Bo"]]):
        sheet += record(0, struct.pack("<I", number) + bytes(13))
        for column, cell in enumerate(row):
            kind, data = (6, text(cell)) if isinstance(cell, str) else (5, struct.pack("<d", cell))
            sheet += record(kind, struct.pack("<II", column, 0) + data)
    tab = record(0x9C, struct.pack("<II", 0, 1) + text("rId1") + text("Data"))
    links = '<Relationships><Relationship Id="rId1" Target="worksheets/a.bin"/></Relationships>'
    with zipfile.ZipFile("binary.xlsb", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/workbook.bin", record(0x83) + tab + record(0x90) + record(0x84))
        file.writestr("xl/_rels/workbook.bin.rels", links)
        file.writestr("xl/worksheets/a.bin", sheet + record(0x92))


def odd():
    binary()
    workbook = book([["id", "name"], *([number, f"name {number}"] for number in range(3))])
    workbook.save("plain.xlsx")
    Path("cut.xlsx").write_bytes(Path("plain.xlsx").read_bytes()[:-100])
    with zipfile.ZipFile("plain.xlsx") as file:
        checksum = struct.pack("<I", file.getinfo(SHEET).CRC)
    Path("checksum.xlsx").write_bytes(Path("plain.xlsx").read_bytes().replace(checksum, b"1234"))
    edit("plain.xlsx", "claims.xlsx", SHEET, lambda xml: xml.replace(b"A1:B4", b"A1:XFD1048576"))
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    edit("plain.xlsx", "far.xlsx", SHEET, insert(far, b"</sheetData>"))
    strings = b"<sst>" + b"<si/>" * 6_000_000 + b"</sst>"
    with zipfile.ZipFile(shutil.copy("plain.xlsx", "strings.xlsx"), "a") as file:
        file.writestr("xl/sharedStrings.xml", strings, zipfile.ZIP_DEFLATED)
    second = workbook.create_sheet("Returns")
    second.append(["id", "reason"])
    second.append([7, "late"])
    workbook.save("two.xlsx")

    rows = [["# made by hand"], ["id", "price", "day"], ["", "EUR"], [1, 1.125, date(2026, 3, 4)]]
    book([*rows, [2, "2,5", "05.03.2026"], ["TOTAL", 2]]).save("trailer.xlsx")
    book([*rows, ["TOTAL", 2]]).save("short.xlsx")
    inset = [[None, None, *row] for row in [["id", "reason"], [7, "late"]]]
    book([["Report"], ["From", "Ann"], *inset]).save("inset.xlsx")
    people = [["id", "name", "card"], [1, "Ann", "4111"]]
    book([*people, ["ID", "card"], [2, "4222"]]).save("joined.xlsx")
    book([[None, "a", 1], [None, "b"]]).save("headless.xlsx")


def xls(name, sheets, cells):
    """Writes a workbook whose sheets all claim the same cells. No program writes such a file."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def substream(kind, records):
        begin = (0x809, struct.pack("<HH12x", 0x600, kind))
        return b"".join(record(*each) for each in [begin, *records, (10,)])

    def tabs(start):
        return substream(5, [(0x85, struct.pack("<IHH1s", start, 0, 1, tab)) for tab in sheets])

    def entry(name, kind, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBBiii36xiQ", name, len(name), kind, 1, -1, -1, child, start, size)

    stream = (tabs(len(tabs(0))) + substream(16, cells)).ljust(4096, b"\0")
    stream += bytes(-len(stream) % 512)
    sectors = len(stream) // 512
    tables = range(sectors + 1, sectors + 2 + (sectors + 1) // 127)
    chain = [*range(1, sectors), -2, -2, *(-3 for _ in tables)]
    fields = [0x3E, 3, 0xFFFE, 9, 6, 0, len(tables), sectors, 0, 4096, -2, 0, -2, 0, *tables]
    header = struct.pack(f"<Q16x5H6x{len(fields) - 5}i", 0xE11AB1A1E011CFD0, *fields)
    free = (bytes(68) + b"\xff" * 12 + bytes(48)) * 2
    entries = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 0, len(stream)) + free
    table = struct.pack(f"<{len(chain)}i", *chain).ljust(512 * len(tables), b"\xff")
    Path(name).write_bytes(header.ljust(512, b"\xff") + stream + entries + table)


def greedy():
    """Small files that ask for much memory or time."""
    book([["id"], [1]]).save("plain.xlsx")
    text = b"<![CDATA[" + (b"x" * 65_535 + b"<") * 1_700 + b"]]>"
    cell = b'<row><c t="inlineStr"><is><t>' + text + b"</t></is></c></row>"
    edit("plain.xlsx", "text.xlsx", SHEET, insert(cell, b"</sheetData>"))
    edit("plain.xlsx", "deep.xlsx", SHEET, insert(b"<a>" * 36_000_000, b"</sheetData>"))
    edit("plain.xlsx", "fonts.xlsx", "xl/styles.xml", insert(b"<font/>" * 1_000_000, b"</fonts>"))
    tabs = b"".join(b'<sheet name="%d" sheetId="1" r:id="rId1"/>' % tab for tab in range(20))
    edit("plain.xlsx", "tabs.xlsx", "xl/workbook.xml", insert(tabs, b"</sheets>"))
    spaces = '<t:table-cell o:value="1"><x:p><x:s x:c="16000000"/></x:p></t:table-cell>'
    with zipfile.ZipFile("spaces.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        table = f'<t:table t:name="a"><t:table-row>{spaces * 100}</t:table-row></t:table>'
        file.writestr("content.xml", f"<o:d><o:spreadsheet>{table}</o:spreadsheet></o:d>")
    number = (0x203, struct.pack("<HHHd", 0, 0, 0, 1))
    xls("one.xls", [b"a"], [number])
    xls("tabs.xls", [b"a", b"b"], [number])
    shared = (6, struct.pack("<HHHdHIHB4x", 0, 0, 0, 1, 8, 0, 5, 1))
    xls("formulas.xls", [b"a"], [(0x4BC, bytes(8_000)), *[shared] * 10_000])


def faults():
    rows = [["id", "day", "amount"], [0, date(2026, 3, 4), 5], [100, date(2026, 3, 5), 6]]
    book([*rows, [], [2, date(2026, 3, 6), "#N/A"], [3, None, 7, "stray"]], 1).save("faults.xlsx")


os.chdir(sys.argv[2])
{"table": table, "odd": odd, "greedy": greedy, "faults": faults}[sys.argv[1]]()
