BEGIN TRANSACTION;
CREATE TABLE brand (id integer primary key, code text not null unique);
CREATE TABLE `inlade_ledger` (
                run TEXT NOT NULL,
                import_name TEXT NOT NULL,
                part INTEGER NOT NULL,
                committed_at TIMESTAMPTZ NOT NULL,
                watermark TEXT,
                format INTEGER NOT NULL DEFAULT 1,
                PRIMARY KEY (run, import_name, part)
            );
INSERT INTO "inlade_ledger" VALUES('9f9164d3-1887-47a9-9bec-2a1cb11d51fa','items',0,'2026-12-31 06:01:08.924+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('78486f32-7c2a-5205-80bf-2a2c050b74e3','items',1,'2026-12-31 06:01:09.058+00:00','{"format": 1, "position": {"applied": {"feed": "erp:sent", "number": 1, "id": "d0ac4d00-d4e9-4989-958d-3eeba3acf671"}, "waiting": {"feed": "waiting/items in sqlite:///FOLDER/shop.db", "number": 1, "id": "c22e39c0-d09c-44e4-ae31-f87d719f4f54"}}}',1);
INSERT INTO "inlade_ledger" VALUES('b684a514-7f27-48bf-b1d4-9ca27392bc69','items',0,'2026-12-31 06:01:12.571+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('78486f32-7c2a-5205-80bf-2a2c050b74e3','items',2,'2026-12-31 06:01:12.885+00:00','{"format": 1, "position": {"applied": {"feed": "erp:sent", "number": 2, "id": "fe9cef2f-8466-4eb9-bb0d-03d6c38073d1"}, "waiting": {"feed": "waiting/items in sqlite:///FOLDER/shop.db", "number": 2, "id": "f958d596-591b-4a42-af83-57409b777da0"}}}',1);
CREATE TABLE item (
        id integer primary key, sku text not null unique, brand_id references brand,
        active boolean not null default true
    );
INSERT INTO "item" VALUES(1,'B',NULL,0);
INSERT INTO "item" VALUES(2,'C',NULL,0);
INSERT INTO "item" VALUES(3,'A',NULL,1);
CREATE TABLE sent (sku text primary key, brand text, at integer);
INSERT INTO "sent" VALUES('W','new',1);
INSERT INTO "sent" VALUES('A',NULL,4);
COMMIT;
