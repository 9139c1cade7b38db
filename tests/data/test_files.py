"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

import schuss
from schuss.data.notes import DataWarning

CLEAN = "price,city,y\n1234.5,Köln,1\n-0.25,New York,2\n,Köln,3\n7,Köln,4\n"
TERMS = ["price", "price=(missing)", "city=New York"]
X = [[1234.5, 0, 0], [-0.25, 0, 1], [413.75, 1, 0], [7, 0, 0]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("table.csv", content)
        archive.writestr("__MACOSX/._table.csv", "")
    return packed.getvalue()


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "bom": "\ufeff" + CLEAN,
    "utf-16 with a bom": CLEAN.replace(",", "\t").encode("utf-16"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "points for thousands": GERMAN.replace("1234", "1.234"),
    "spaces for thousands": GERMAN.replace("1234", "1\u00a0234"),
    "commas for thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "accounting": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "per cent": CLEAN.replace("-0.25", "−25%"),
    "separator hint": "sep=;\n" + GERMAN,
    "title": "Prices, by city\nExported: today\n\n" + CLEAN,
    "padded title": "y,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n7", "\n,,\n  \n\n7") + ",,\n,,\n",
    "empty columns": "," + CLEAN.replace("\n", ",,\n,").removesuffix(","),
    "some trailing separators": CLEAN.replace("2\n", "2,,\n"),
    "index": ",price,city,y\n" + "".join(f"{k},{row}\n" for k, row in enumerate(CLEAN.splitlines()[1:])),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace("New York", '"New York"').replace(",", ", "),
    "gap words": CLEAN.replace("\n,", "\n#DIV/0!,"),
    "question mark": CLEAN.replace("\n,", "\n ?,"),
    "letter case": CLEAN.replace(",y", ",Y").replace("7,Köln", "7,köln"),
    "split accents": CLEAN.replace("7,Kö", "7,Ko\u0308"),
    "totals": CLEAN + ",Total,10\n",
    "totals named in a later cell": CLEAN + "1241.25,Total,10\n",
    "trailing minus": CLEAN.replace("-0.25", "0.25-"),
    "white space": '  price   city y\n1234.5 Köln\t1 \n-0.25 "New York" 2\nNA Köln 3\n 7 Köln 4\n',
    "row names": 'price city y\n"1" 1234.5 Köln 1\n"2" -0.25 "New York" 2\n"3" NA Köln 3\n"4" 7 Köln 4\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
}


def assert_clean(found):
    assert found.terms == TERMS and found.y.tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(found.X, X)


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_clean_result(encoded, write, way):
    found = encoded(schuss.scan(write(SAVED[way]), "y"))
    assert_clean(found)
    assert "no target" not in found.notes


def test_parquet_excel_encodings_and_standard_input(encoded, write, tmp_path, monkeypatch):
    frame = pd.read_csv(io.StringIO(CLEAN))
    frame.set_axis([9, 7, 5, 8]).to_parquet(tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [
        ["Prices"],
        [],
        list(frame),
        *frame.astype(object).where(frame.notna(), None).to_numpy().tolist(),
    ]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    for path in (tmp_path / "t.parquet", tmp_path / "t.xlsx", "-", io.StringIO(CLEAN)):
        assert_clean(encoded(schuss.scan(path, "y")))
    assert_clean(encoded(schuss.scan(write(CLEAN.encode("cp1252")), "y", encoding="cp1252")))


def test_several_files_are_matched_by_column_name(encoded, write, tmp_path):
    write("price,city,y\n1234.5,Köln,1\n-0.25,New York,2\n", "part1.csv")
    write("Y;extra;City;Price\n3;0;Köln;\n4;0;Köln;7\n", "part2.csv")
    for paths in (tmp_path / "part*.csv", tmp_path):
        assert_clean(found := encoded(schuss.scan(paths, "y")))
        assert "Left out 'extra'" in found.notes
    with pytest.raises(FileNotFoundError, match="No file matches"):
        schuss.scan(tmp_path / "other*.csv")


def test_no_header_weights_and_exposure(encoded, write):
    found = encoded(schuss.scan(write("1,2,4,5\n2,3,1,7\n"), 4, weight="column2", exposure="3", header=False))
    assert found.terms == ["column1"] and found.y.tolist() == [5, 7] and found.block.weight.tolist() == [2, 3]
    np.testing.assert_array_equal(found.block.offset, np.log([[4, 1]]))


def test_a_model_fitted_with_an_exposure_takes_it_from_every_table(write):
    model = schuss.PoissonRegression().fit(schuss.scan(write("k,t,y\na,1,2\nb,2,2\n"), "y", exposure="t"))
    new = write("t,k,y\n5,a,10\n3,b,3\n", "new.csv")
    for table in (schuss.scan(new), pd.read_csv(new)):
        assert model.predict(table) == pytest.approx([10, 3])
    assert model.score(schuss.scan(new)) == pytest.approx(1)
    assert model.predict(pd.read_csv(new), offset=[0, 0]) == pytest.approx([2, 1])


def test_labels_are_joined_across_spellings_but_short_codes_are_not(encoded, write):
    rows = zip("aAbBcCdD", ["Yes", "yes", "Yes.", "Yes", "No", " NO", "No", "No"], strict=True)
    found = encoded(
        schuss.scan(write("k,y\n" + "".join(f"{k},{y}\n" for k, y in rows) * 3), "y"), labelled=True
    )
    assert found.schema.classes.tolist() == ["No", "Yes"] and found.y[:8].tolist() == [1] * 4 + [0] * 4
    assert len(found.terms) == 7


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01", "2024-02-13"),
        ("2024-02-01T01:00:00+01:00", "2024-02-13 00:00Z"),
        ("01/02/2024", "13/02/2024"),
        ("2/1/24", "2/13/24 12:00 AM"),
        ("01.02.2024", "13.02.2024"),
        ("1-Feb-24", '"February 13th, 2024"'),
    ],
)
def test_dates_count_days(encoded, write, dates):
    found = encoded(schuss.scan(write("d,y\n{},1\n{},2\n".format(*dates)), "y"))
    assert found.X[:, 0].tolist() == [19754, 19766]


def test_prediction_reads_dates_in_the_training_order(write):
    model = schuss.LinearRegression().fit(schuss.scan(write("d,y\n2/1/2024,1\n2/13/2024,13\n"), "y"))
    assert model.predict(schuss.scan(write("d\n2/5/2024\n", "new.csv"))) == pytest.approx([5])


@pytest.mark.parametrize(
    ("early", "late", "first_terms", "first", "last"),
    [
        ("3", "33.5", ["x"], 3, 33.5),
        ("1.000", "2,5", ["x"], 1000, 2.5),
        ("", "word", ["x=(missing)"], 1, 0),
        ("007", "A7", ["x=A7"], 0, 1),
        ("1/2/1970", "1/13/1970", ["x"], 1, 12),
    ],
)
def test_a_type_is_decided_on_all_rows(encoded, write, small_chunks, early, late, first_terms, first, last):
    found = encoded(schuss.scan(write("x;y\n" + f"{early};1\n" * 2000 + f"{late};2\n" * 500), "y"))
    assert (found.terms, found.X[0, 0], found.X[-1, 0]) == (first_terms, first, last)


ROWS = "x,note,y\n" + "".join(f'{k}.5,"two\r\nlines",{k % 2}\r\n\r\n' for k in range(1000))  # to line 3001


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (ROWS + "oops,a,1\n2,a,1\n", {}, r"'x' holds numbers, but has 'oops' at line 3002 of .*table\.csv"),
        (ROWS + "3,a,maybe\n", {}, "'y' holds numbers, but has 'maybe' at line 3002"),
        (ROWS + "unknown,a,1\n" * 300, {}, "'unknown' at line 3002"),
        (ROWS + "inf,a,1\n", {}, "infinity at line 3002"),
        (ROWS + "1,2\n3,a,1\n", {}, "line 3002 .* has 2 cells, but the table has 3"),
        (ROWS + "1,a,b,1\n", {}, "line 3002 .* needs quotes"),
        (ROWS + '1,"open,1\n2,a,1\n', {}, "quote at line 3002 .* never closed"),
        (ROWS + '"2,5",a,1\n', {}, "mixes decimal points and decimal commas"),
        (ROWS.encode() + b"1,K\xf6ln,1\n", {}, "line 3002 .* not UTF-8 .* --encoding"),
        (ROWS + "-1,a,1\n" * 20, {"weight": "x"}, "weight is missing, negative or infinite at line 3002"),
        (ROWS + "0,a,1\n" * 20, {"exposure": "x"}, "exposure or offset at line 3002"),
        (ROWS, {"ignore": "notes"}, "no column 'notes'. Did you mean 'note'"),
        (gzip.compress(ROWS.encode())[:-50], {}, "damaged or cut short"),
        ("x;y\n1,234;1\n5;2\n", {}, "'1,234' at line 2 .* --decimal"),
        ("x,y\n01/02/2024,1\n01/03/2024,2\n", {}, "'01/02/2024' at line 2 .* --day-first"),
        ("x;y\n1.234;1\n5;2\n", {}, "'1.234' at line 2 .* --decimal"),
        ("x\ty\n1.234\t1\n987\t2\n", {}, "'1.234' at line 2 .* --decimal"),
        (ROWS + "x,note,y\n1,a,1\n", {}, "header is repeated at line 3002"),
        (ROWS + '1,"a,1\n2,b,0\n3,"c,1\n4,d,1\n', {}, "quote at line 3002 .* takes in the lines below"),
        (ROWS + "500000,,500\n,,\n", {}, "line 3002 .* looks like totals"),
        (ROWS + "".join(f"<{k % 7},a,1\n" for k in range(600)), {}, "'<0' at line 3002"),
        ("x,y\n" + "".join(f"{k}.5 kg,{k}\n" for k in range(50)), {}, "'0.5 kg' at line 2"),
        ("x,y\n1.5,1\n2.5,1\n3.5,1\n4.5,1\nlost,2\nbroken,3\n", {}, "'lost' at line 6"),
        ("a,b\n1,n\n2,y\n3,n\n", {}, "no column 'y'. Its columns are 'a', 'b'"),
        ("1,2\n3,4\n", {}, "--no-header"),
        ("2,0.5\n3,4\n", {}, "holds only numbers.* --no-header"),
        ("x,y\n", {}, "no rows"),
        ("x,y\n1,\n", {}, "No row has a target"),
        ("x,y\n1,a\n", {}, "must hold numbers for this model"),
        ("", {}, "is empty"),
        ("x,y\n1,2\n".encode("utf-16-le"), {}, "--encoding"),
        (b"PAR1\x15\x00 and no more", {}, "damaged"),
        ("1 1:2\n0 1000000000000:1\n", {}, "line 2 .* limit is 50,000,000"),
        ("1 1:2\n\n# note\n0 3:1 3:2\n", {}, "line 4 .* index 3 twice"),
        ("1 1:2\n0 3:" + "1" * 500_000 + "x", {}, "line 2 .* not a pair"),
        ("1 1:2\n0 3:x\n", {}, "line 2 .* '3:x'"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_faults_are_named_with_their_place(encoded, write, small_chunks, content, options, message):
    target = None if content[:3] == "1 1" else "y"
    with pytest.raises(ValueError, match=message):
        encoded(schuss.scan(write(content), target, **options))


def test_options_settle_what_is_ambiguous(encoded, write):
    path = write("x;d;y\n1,234;01/02/1970;1\n5;01/03/1970;2\n")
    assert encoded(schuss.scan(path, "y", decimal=",", day_first=True)).X[0].tolist() == [1.234, 31]
    assert encoded(schuss.scan(path, "y", decimal=".", day_first=False)).X[0].tolist() == [1234, 1]


def test_a_first_row_with_many_gaps_is_no_title(encoded, write):
    found = encoded(schuss.scan(write("Weights\n1,,,,5\n1,2,3,4,6\n2,3,4,5,7\n"), 5, header=False))
    assert found.y.tolist() == [5, 6, 7]


def test_a_level_named_total_keeps_its_rows(encoded, write, small_chunks):
    path = write("cover,y\n" + "partial,1\n" * 110_000 + "total,2\n" * 30)
    assert encoded(schuss.scan(path, "y")).X.sum() == 30


def test_an_accountant_s_dash_is_zero(encoded, write):
    assert encoded(schuss.scan(write("x,y\n$ 2.50,1\n$ -,2\n"), "y")).X[:, 0].tolist() == [2.5, 0]


def test_an_identifier_as_the_target_is_refused(write):
    path = write("x,y\n" + "".join(f"{k},id{k}\n" for k in range(10_001)))
    with pytest.raises(ValueError, match="identifier"):
        schuss.LogisticRegression().fit(schuss.scan(path, "y"))


def test_prediction_keeps_every_row_and_reads_only_what_it_needs(write):
    model = schuss.LinearRegression().fit(
        schuss.scan(write("x,k,y\n1,7,1\n3,7,3\n2,x,12\n"), "y", categorical="k")
    )
    path = write("K,junk,x,y\n7,?!,5,\n,,,\n7.0,1,6,word\n,,,\n", "new.csv")
    with pytest.warns(DataWarning):
        assert model.predict(schuss.scan(path)) == pytest.approx([5, 2 + 10 / 3, 6])
    with pytest.raises(ValueError, match="'x' must hold numbers, but has 'tall' at line 2"):
        model.predict(schuss.scan(write("k,x\n7,tall\n", "bad.csv")))


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_agrees_with_its_writer(encoded, write, tmp_path, small_chunks, zero_based):
    matrix = sp.csr_matrix(sp.random_array((900, 40), density=0.1, random_state=0).toarray().round(6))
    y, path = np.arange(900) % 3, str(tmp_path / "t.svm")
    dump_svmlight_file(matrix, y, path, zero_based=zero_based, comment="a remark", query_id=y)
    found = encoded(schuss.scan(path))
    np.testing.assert_array_equal(found.X, matrix.toarray())
    assert found.y.tolist() == y.tolist() and found.terms[0] == str(1 - zero_based)
    model = schuss.LinearRegression().fit(schuss.scan(path))
    with pytest.warns(DataWarning, match="1 value had an index"):
        predicted = model.predict(schuss.scan(write("0 99:1 2:1\n", "new.svm")))
    assert predicted == pytest.approx(model.intercept_ + model.coef_[1 + zero_based])


@pytest.mark.parametrize("seed", range(12))
def test_awkward_text_reads_as_the_csv_module_reads_it(encoded, write, small_chunks, seed):
    random = np.random.default_rng(seed)
    separator, pieces = ",;\t"[seed % 3], ['"', '""', ",", ";", "\n", "\r\n", "\r", " ", "é", '",', '\n"']
    notes = [f"a{k}" + "".join(random.choice(pieces, random.integers(5))) + "z" * (k % 2) for k in range(8)]
    kinds, numbers = (
        random.integers(8, size=1500),
        random.normal(size=1500) * 10.0 ** random.integers(-9, 9, 1500),
    )
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=[csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2])
    writer.writerows([["k", "y"], *zip(np.take(notes, kinds), numbers.tolist(), strict=True)])
    found = encoded(schuss.scan(write(text.getvalue()), "y"))
    np.testing.assert_array_equal(found.y, numbers)
    np.testing.assert_array_equal(found.X @ np.arange(1, 8), kinds)


@pytest.mark.parametrize(("mark", "group"), [(".", ","), (",", "."), (",", " "), (".", "'"), (",", "")])
def test_formatted_numbers_come_back_exactly(encoded, write, small_chunks, mark, group):
    random = np.random.default_rng(3)
    texts = [f"{random.normal() * 10 ** random.integers(9):,.{random.integers(5)}f}" for _ in range(1500)]
    saved = [text.translate({ord("."): mark, ord(","): group}) for text in texts]
    found = encoded(schuss.scan(write("x;y\n" + "".join(f"{text};0\n" for text in saved)), "y"))
    assert found.X[:, 0].tolist() == [float(text.replace(",", "")) for text in texts]
