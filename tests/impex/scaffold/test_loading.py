"""Files loaded into the schema that was proposed from them, on real databases."""

import csv
import io
from pathlib import Path

import pytest
from support.impex import Runner, outcomes, rejects_of

from inlade.impex.parser.document import parse_text
from inlade.impex.parser.syntax import ImpexReadOptions
from inlade.impex.scaffold.proposal import propose

LONG = "aVeryLongName" * 6
AWKWARD = f"""
#% impex.setLocale(Locale.GERMAN);
INSERT_UPDATE Order;id[unique=true];select;group(uid);groupId;itemType;language[lang=de];owner[lang=de]
;a;1.234,56;g;own;own;Sprache;Besitzer
;A;0,000000001;g
UPDATE Order;id[unique=true];@select[translator=x.Y];@Größe, cm[translator=x.Y];labels;lines(&line)
;a;special;12;x->1,y->2;one,one
INSERT_UPDATE OrderLines;&line;a[unique=true];b[unique=true];c[unique=true];d[unique=true];order(id);at
;one;{"x" * 900};b;c;d;a;2024-01-02T10:00:00.25+01:00
INSERT_UPDATE {LONG};name[lang=en,unique=true];name[lang=de];{LONG}1;{LONG}2;{LONG}s(code);to(name[lang=en])
;n;d;1;2;x,y;n
Special;m;;3;4;;n
"""


@pytest.fixture(params=["lite", "pg", "my"])
def db(request):
    return request.getfixturevalue(request.param)


def scaffold(db, paths, write):
    """Creates the tables, and gives the proposal with a function that loads files into them."""
    files = [parse_text(path.read_text("utf-8"), str(path), ImpexReadOptions()) for path in paths]
    proposal = propose(files, db.kind)
    getattr(db, "run", db.execute)(proposal.schema)
    options = {"binding": write("binding.yaml", proposal.binding), "skip_scripts": True}
    return proposal, lambda *own, **more: Runner(db, None).files(*own, **options, **more)


def catalogue(shared_data, store):
    return sorted((shared_data / "impex-samples" / store).glob("*/productCatalogs/*/*.impex"))


def rejected(result):
    texts = (Path(each.rejects_file).read_text("utf-8-sig") for each in result.imports if each.rejects_file)
    return [row for text in texts for row in csv.DictReader(io.StringIO(text))]


def test_awkward_names_and_values(db, write):
    path = write("a.impex", AWKWARD)
    proposal, load = scaffold(db, [path], write)
    seed = write("seed.impex", proposal.seed)
    assert outcomes(load(seed, path)) == {"inserted": 6, "updated": 1}

    def rows(query):
        return db.rows(query.replace('"', "`") if db.kind == "mysql" else query)

    query = 'select "select", select_2, group_id, größe_cm from "order" where id = \'a\''
    ((number, *texts),) = rows(query)
    assert (float(number), texts) == (1234.56, ["special", "own", "12"])
    assert rows("select lang, language, owner from order_translation") == [("de", "Sprache", "Besitzer")]
    assert sorted(rows('select "key", value from order_labels')) == [("x", 1), ("y", 2)]
    assert rows("select count(*) from order_lines_2") == [(2,)]
    assert outcomes(load(seed, path)) == {"unchanged": 7}


@pytest.mark.slow
def test_the_whole_catalogue_of_the_media_store(db, shared_data, write):
    paths = catalogue(shared_data, "mediaspastore")
    proposal, load = scaffold(db, paths, write)
    counts = outcomes(load(write("seed.impex", proposal.seed), *paths))
    assert (sum(counts.values()), counts.get("rejected")) == (1235 + len(proposal.missing), None)
    assert db.rows("select code from product group by code, catalog_version_id having count(*) > 1") == []
    assert db.rows("""
        select product.item_type, category.code, media.code
          from product
          join product_supercategories link on link.owner_id = product.id and link.position = 0
          join category on category.id = link.value_id
          join media on media.id = product.picture_id
         where product.code = 'underworld'
    """) == [("TmaBundledProductOffering", "tvshows", "/300Wx300H/underworld.jpg")]


@pytest.mark.slow
def test_only_impossible_dates_keep_lines_of_the_telco_catalogue_out(lite, shared_data, write):
    paths = catalogue(shared_data, "b2ctelcospastore")
    proposal, load = scaffold(lite, paths, write)
    rejects = rejected(load(write("seed.impex", proposal.seed), *paths))
    assert [(Path(each["_file"]).name, each["_line"]) for each in rejects] == [
        ("products.impex", line) for line in ("24", "25", "28")
    ]
    assert all("30.02.20" in each["_reason"] for each in rejects)


@pytest.mark.slow
def test_the_missing_rows_explain_every_unresolved_line(lite, shared_data, write):
    paths = catalogue(shared_data, "utilitiesspastore")
    proposal, load = scaffold(lite, paths, write)
    rejects = rejected(result := load(*paths, accept=["rejects"]))
    assert len(rejects) > 100
    assert [each["_reason"] for each in rejects if not each["_reason"].startswith("no ")] == []
    assert "rejected" not in outcomes(load(write("seed.impex", proposal.seed), rejects_of(result)))
