"""Look-ups along a path, such as `Home > Garden > Tools`."""

import pytest
from support.loads import counts, lines, rejects
from support.projects import Workshop

from inlade import UsageError
from inlade.loading.transaction import Transaction
from inlade.mapping.snapshots import Snapshots

PRODUCT = """
    create table product (sku text primary key, category_id bigint references category,
                          other_id bigint references category, qty integer check (qty >= 0));
"""
STORED = """
    insert into category (name, parent_id) values ('Home', null), ('Work', null);
    insert into category (name, parent_id) values ('Garden', 1);
    insert into category (name, parent_id) values ('Tools', 3), ('Tools', 2);
"""
OWN_TREE = """
    key: {columns: [parent_id, name], nulls_match: true}
    columns:
      name: {sql: "trim(split_part(path, '>', -1))"}
      parent_id:
        sql: regexp_replace(path, '>?[^>]*$', '')
        lookup: {by: name, path: " > "}
        if_unknown: %s
"""


def create(db, more="", rows=""):
    db.execute(f"""
        create table category (id integer primary key, name varchar(12) not null,
                               parent_id bigint references category {more});
        {PRODUCT} {rows}
    """)


def define(shop, if_unknown="reject", lookup="by: name, path: ' > '", rest=""):
    rule = f"{{from: category, lookup: {{{lookup}}}, if_unknown: {if_unknown}}}"
    shop.one("product", f"columns:\n  category_id: {rule}\n{rest}")


def feed(*cells):
    return lines("sku,category", [f"{number},{cell}" for number, cell in enumerate(cells, 2)])


def paths(db):
    """Each category's path, by its id."""
    rows = {id: (name, parent) for id, name, parent in db.rows("select id, name, parent_id from category")}

    def path(id):
        name, parent = rows[id]
        return f"{path(parent)}|{name}" if parent else str(name)

    return {id: path(id) for id in rows}


def tree(db):
    return sorted(paths(db).values())


def placed(db, column="category_id"):
    known = paths(db)
    return [known.get(id) for (id,) in db.rows(f"select {column} from product order by sku")]


def reasons(result):
    return [reason for _, _, reason in rejects(result)]


def test_paths_as_people_type_them(db, shop):
    create(db, rows=STORED)
    define(shop)
    cells = ["Home > Garden > Tools", "Work>Tools", "Home  >\u00a0Garden > >", "> Home", ""]
    assert counts(shop.run(feed(*cells))) == {"inserted": 5}
    assert placed(db) == ["Home|Garden|Tools", "Work|Tools", "Home|Garden", "Home", None]
    assert counts(shop.run(feed(*cells))) == {"unchanged": 5}


def test_a_reject_names_where_its_path_ends(db, shop):
    more = """
        insert into category (name, parent_id) values ('Tools', 2), ('Loop', null);
        update category set parent_id = id where name = 'Loop'
    """
    create(db, rows=STORED + more)
    define(shop)
    cells = ["Home > Gardn > Tools", "Garden", "Work > Tools > Saws", "Loop", "Home > > Tools", ">"]
    result = shop.run(feed(*cells, "Home > Much too long a name", ">".join("x" * 33), "Home"))
    assert counts(result) == {"inserted": 1, "rejected": 8}
    *found, unfit, deep = reasons(result)
    assert found == [
        "no category with the name 'Gardn' under 'Home': Home > Gardn > Tools",
        "no category with the name 'Garden' at the top: Garden",
        "more than one category with the name 'Tools' under 'Work': Work > Tools > Saws",
        "no category with the name 'Loop' at the top: Loop",
        "segment 2 of the path is empty: Home > > Tools",
        "the path has no names: >",
    ]
    assert unfit.startswith("segment 2 does not fit category.name (")
    assert deep.startswith("the path has more than 32 segments")


def test_skipped_and_kept_values(db, shop):
    create(db, rows=STORED + "insert into product (sku, category_id) values ('2', 1), ('3', 2)")
    define(shop, "skip_value", rest="empty: keep")
    result = shop.run(feed("Home > Nowhere", ""))
    assert counts(result) == {"unchanged": 2}
    assert result.warnings == ("category: 1 value skipped, as there is no category with this path.",)


def test_a_separator_that_is_common_in_names_keeps_its_spaces(db, shop):
    create(db)
    define(shop, "create", "by: name, path: ' / '")
    shop.run(feed("Music  / AC/DC /"))
    assert tree(db) == ["Music", "Music|AC/DC"]


def test_nodes_are_created_once_for_written_rows_and_undone(db, shop):
    create(db, ", unique (parent_id, name)", STORED)
    before = tree(db)
    define(shop, "create", rest="  other_id: {from: other, lookup: {by: name, path: /}, if_unknown: create}")
    text = """sku,category,other,qty
        a,Toys > Cars > Red,Toys/Dolls,1
        b,Toys>Cars,Home/Garden/Red,1
        c,Home > Garden > Red > Cars,Toys/Cars/Red/Big,1
        d,Toys > Never,Never,-1
    """.strip()
    dry = shop.run(text, dry_run=True)
    assert tree(db) == before
    assert dry.warnings == ("7 rows of category would be created for unknown look-up values.",)
    assert counts(shop.run(text)) == counts(dry) == {"inserted": 3, "rejected": 1}
    assert placed(db) == ["Toys|Cars|Red", "Toys|Cars", "Home|Garden|Red|Cars"]
    assert placed(db, "other_id") == ["Toys|Dolls", "Home|Garden|Red", "Toys|Cars|Red|Big"]
    assert len(tree(db)) == len(before) + 7
    assert shop.project.undo(2).status == "succeeded"
    assert (tree(db), placed(db)) == (before, [])


def test_names_in_any_case(db, shop):
    create(db, rows=STORED)
    define(shop, "create", "by: name, path: '>', ignore_case: true")
    shop.run(feed("HOME > Pets", "home > PETS > Cats", "work > tools"))
    assert placed(db) == ["Home|Pets", "Home|Pets|Cats", "Work|Tools"]
    assert len(tree(db)) == 7


@pytest.mark.slow
def test_names_are_compared_as_their_index_does(db, shop):
    index = {"sqlite": "name collate nocase", "mysql": "name"}.get(db.kind, "lower(name)")
    create(db)
    if db.kind == "mysql":
        db.run("alter table category modify name varchar(12) collate utf8mb4_general_ci not null")
    db.execute(f"create unique index siblings on category (parent_id, {index})")
    define(shop, "create", rest="  other_id: {from: other, lookup: {by: name, path: /}, if_unknown: create}")
    shop.run("sku,category,other\na,Toys > Cars,TOYS/CARS\n")
    shop.run("sku,category,other\nb,toys > cars,toys\n")
    assert (tree(db), placed(db)) == (["Toys", "Toys|Cars"], ["Toys|Cars"] * 2)


def test_values_of_created_nodes(db, shop):
    more = ", slug text not null, url text, whole text, lvl integer, note text, origin text, uid uuid unique"
    create(db, more)
    fill = "{slug: slug, url: path_slug, whole: path, lvl: depth}"
    values = "{note: note, origin: {value: feed}, uid: {sql: uuid()}}"
    define(shop, "create", f"by: name, path: {{separator: ' > ', fill: {fill}}}, on_create: {values}")
    result = shop.run("sku,category,note\na,Men's>Café Wear>Hats,hats\nb,Men's,men\n")
    assert counts(result) == {"inserted": 2}
    assert db.rows("select slug, url, whole, lvl, note, origin from category order by lvl") == [
        ("mens", "mens", "Men's", 1, "men", "feed"),
        ("cafe-wear", "mens-cafe-wear", "Men's > Café Wear", 2, None, "feed"),
        ("hats", "mens-cafe-wear-hats", "Men's > Café Wear > Hats", 3, "hats", "feed"),
    ]
    assert db.value("select count(distinct uid) from category") == 3


@pytest.mark.slow
def test_a_node_that_breaks_a_constraint_rejects_its_rows(db, shop):
    create(db, ", slug varchar(6) not null unique, constraint named check (name <> 'Bad')")
    define(shop, "create", "by: name, path: {separator: ' > ', fill: {slug: slug}}")
    text = feed("Men > Shoes", "Women > Shoes > Red", "Kids > Bad > Hats", "Men > Trousers", "Men")
    dry, result = shop.run(text, dry_run=True), shop.run(text)
    assert counts(result) == counts(dry) == {"inserted": 2, "rejected": 3}
    taken, checked, unfit = reasons(result)
    assert taken.startswith("its category 'Women > Shoes' cannot be created: slug ")
    assert checked.startswith("its category 'Kids > Bad' cannot be created: name fails the check")
    assert unfit.startswith("its category 'Men > Trousers' cannot be created: slug: ")
    assert tree(db) == ["Men", "Men|Shoes"]


def test_a_node_that_only_the_database_refuses(lite, lite_shop):
    create(lite, rows="create unique index short on category (substr(name, 1, 3))")
    define(lite_shop, "create")
    result = lite_shop.run(feed("Toys > Cars", "Toys > Cards > Old", "Toys > Dolls"))
    assert counts(result) == {"inserted": 2, "rejected": 1}
    assert reasons(result)[0].startswith("its category 'Toys > Cards' cannot be created: ")
    assert tree(lite) == ["Toys", "Toys|Cars", "Toys|Dolls"]


def test_a_plain_parent_that_collides_rejects_only_its_rows(lite, lite_shop):
    create(lite, ", label text unique")
    define(lite_shop, "create", "by: name, on_create: {label: label}")
    result = lite_shop.run("sku,category,label\n1,A,x\n2,B,x\n3,C,y\n")
    assert (counts(result), tree(lite)) == ({"inserted": 2, "rejected": 1}, ["A", "C"])
    assert reasons(result)[0].startswith("its category cannot be created: ")


def test_a_top_row_that_another_load_adds_first_is_not_added_again(pg, write, monkeypatch):
    create(pg)
    lock, others = Transaction.lock, ["insert into category (name) values ('Home')"]

    def after_another_load(self, table, *arguments, **options):
        if table.name.name == "category" and others:
            pg.execute(others.pop())
        lock(self, table, *arguments, **options)

    monkeypatch.setattr(Transaction, "lock", after_another_load)
    shop = Workshop(pg, write)
    define(shop, "create")
    shop.run(feed("Home > Garden"))
    assert (others, tree(pg)) == ([], ["Home", "Home|Garden"])


def test_a_composite_foreign_key_narrows_the_walk(lite, lite_shop):
    lite.execute("""
        create table category (id integer primary key, shop integer, name text, parent_id integer,
                               unique (shop, id),
                               foreign key (shop, parent_id) references category (shop, id));
        create table product (sku text primary key, shop integer, category_id integer,
                              foreign key (shop, category_id) references category (shop, id));
        insert into category values (1, 1, 'Home', null)
    """)
    define(lite_shop, "create")
    lite_shop.run("sku,shop,category\na,1,Home > Garden\nb,2,Home > Garden\n")
    nodes = [(1, 1, None), (2, 2, None), (3, 1, 1), (4, 2, 2)]
    assert lite.rows("select id, shop, parent_id from category order by id") == nodes
    assert lite.rows("select category_id from product order by sku") == [(3,), (4,)]


def test_a_tree_for_each_shop_with_numbers_for_names_and_no_foreign_key(db, shop):
    db.execute(f"""
        create table category (id integer primary key, shop text not null, name integer,
                               parent_id bigint not null);
        {PRODUCT}
        insert into category (shop, name, parent_id) values ('a', 10, 0), ('b', 10, 0), ('b', 2, 2)
    """)
    path = "{separator: ., parent: parent_id, root: 0, column: name}"
    lookup = f"{{by: {{name: category, shop: shop}}, path: {path}}}"
    shop.one("product", f"columns: {{category_id: {{lookup: {lookup}, if_unknown: create}}}}")
    result = shop.run("sku,shop,category\n1,b,10.02\n2,a,10.2\n3,c,10\n4,a,\n5,a,10.x\n")
    assert counts(result) == {"inserted": 4, "rejected": 1}
    assert placed(db) == ["10|2", "10|2", "10", None]
    query = "select shop from product join category on id = category_id order by sku"
    assert (db.rows(query), len(tree(db))) == ([("b",), ("a",), ("c",)], 5)


def test_deleted_nodes_are_passed_over(lite, lite_shop):
    rows = """
        create unique index siblings on category (parent_id, name) where gone is null;
        insert into category values (1, 'Home', null, 'yes'), (2, 'Home', null, null), (3, 'Old', 2, 'yes')
    """
    create(lite, ", gone text", rows)
    define(lite_shop, "create")
    lite_shop.run(feed("Home", "Home > Old"))
    assert lite.rows("select category_id from product order by sku") == [(2,), (4,)]


@pytest.mark.slow
def test_several_paths_in_a_cell_fill_a_link_table(db, shop):
    link = (
        "create table link (sku text, category_id bigint references category, primary key (sku, category_id))"
    )
    create(db, rows=STORED + link)
    rule = "{from: categories, lookup: {by: name, path: ' > '}, if_unknown: create}"
    shop.one("link", f"split: categories\nprune: {{within: [sku]}}\ncolumns: {{category_id: {rule}}}")
    shop.run('sku,categories\na,"Home > Garden, Work"\nb,Work\n')
    result = shop.run('sku,categories\na,"Home>Garden, Toys > Cars, Toys>Cars"\n')
    assert counts(result) == {"inserted": 1, "unchanged": 1, "superseded": 1, "pruned": 1}
    links = [("a", "Home|Garden"), ("a", "Toys|Cars"), ("b", "Work")]
    assert [(sku, paths(db)[id]) for sku, id in db.rows("select * from link order by 1, 2")] == links
    assert "cannot be read" in shop.run("sku,categories\na,Home > > Garden\nb,Work\n").error


@pytest.mark.parametrize(
    ("prune", "left"),
    [
        ("within: [category_id]", ["2", "y", "z"]),
        ("scope: {category_id: Home>Garden}", ["2", "y", "z"]),
        ("scope: {category_id: Home>>Garden}", ["2", "x", "y", "z"]),
    ],
)
@pytest.mark.slow
def test_pruning_within_a_path(db, shop, prune, left):
    create(db, rows=STORED + "insert into product (sku, category_id) values ('x', 3), ('y', 1), ('z', null)")
    define(shop, rest=f"prune: {{{prune}}}")
    shop.run(feed("Home > Garden"))
    assert [sku for (sku,) in db.rows("select sku from product order by sku")] == left


def test_an_ambiguous_scope_selects_no_rows(lite, lite_shop):
    create(lite, rows=STORED + "insert into product (sku, category_id) values ('x', 4), ('z', null)")
    define(lite_shop, lookup="by: name", rest="prune: {scope: {category_id: Tools}}")
    assert counts(lite_shop.run(feed("Home"))) == {"inserted": 1}


@pytest.mark.parametrize("if_unknown", ["reject", "create"])
@pytest.mark.slow
def test_a_feed_loads_the_tree_itself(db, shop, if_unknown):
    create(db, ", note text", "insert into category (name) values ('Old')")
    shop.one("category", OWN_TREE % if_unknown + "    prune: true")
    text = "path,note\nA > B > C,c\nA > B,b\nA,a\nD > B,x\nD,d\n"
    dry = shop.run(text, dry_run=True)
    assert counts(shop.run(text)) == counts(dry) == {"inserted": 5, "pruned": 1}
    notes = {paths(db)[id]: note for id, note in db.rows("select id, note from category")}
    assert (notes, len(tree(db))) == ({"A": "a", "A|B": "b", "A|B|C": "c", "D": "d", "D|B": "x"}, 5)
    assert counts(shop.run(text)) == {"unchanged": 5}
    assert shop.project.undo(2).status == "succeeded"
    assert tree(db) == ["Old"]


@pytest.mark.parametrize(
    ("if_unknown", "expected"),
    [("reject", ["A"]), ("create", ["A", "A|B", "A|B|C", "A|B|C|D"])],
)
@pytest.mark.slow
def test_a_tree_whose_feed_lacks_a_level(db, shop, if_unknown, expected):
    create(db)
    shop.one("category", OWN_TREE % if_unknown)
    result = shop.run("path\nA > B > C > D\nA > B > C\nA\n")
    assert (result.rejected, tree(db)) == (2 * (if_unknown == "reject"), expected)


def test_a_small_feed_reads_only_the_nodes_that_it_names(lite, lite_shop, monkeypatch):
    many = """
        with recursive n (i) as (select 1 union all select i + 1 from n where i < 3000)
        insert into category (name, parent_id) select i, 1 from n
    """
    create(lite, rows=STORED + many)
    fetched, fetch = [], Snapshots.fetch

    def counting(self, table, *arguments, **options):
        snapshot = fetch(self, table, *arguments, **options)
        fetched.append(self._workspace.count(snapshot.name))
        return snapshot

    monkeypatch.setattr(Snapshots, "fetch", counting)
    define(lite_shop)
    lite_shop.run(feed("Home > 7"))
    assert (placed(lite), max(fetched)) == (["Home|7"], 2)


@pytest.mark.parametrize(
    ("more", "lookup", "message"),
    [
        (", twin_id bigint references category", "by: name, path: /", "Name the column that holds a row's"),
        (", slug text not null", "by: name, path: /", "takes them from the path"),
        ("", "by: name, path: /, on_create: {parent_id: {value: 1}}", "The path fills category.parent_id"),
        ("", "by: name, path: {separator: /, column: id}", "Say which column of `by`"),
        ("", "path: /", "needs `by`"),
    ],
)
def test_mistakes(lite, lite_shop, more, lookup, message):
    create(lite, more)

    def load():
        define(lite_shop, "create", lookup)
        lite_shop.run(feed("Home"))

    with pytest.raises(UsageError, match=message):
        load()


def test_a_tree_that_is_matched_by_code_is_refused(lite, lite_shop):
    create(lite, ", code text unique")
    lite_shop.one("category", "columns: {parent_id: {from: parent, lookup: {by: name, path: /}}}")
    with pytest.raises(UsageError, match=r"key: \{columns: \[parent_id, name\], nulls_match: true\}"):
        lite_shop.run("code,name,parent\n1,Home,\n")
