BEGIN TRANSACTION;
CREATE TABLE committed_line (
        id integer primary key, order_id integer not null references committed_order, quantity integer not null
    );
INSERT INTO "committed_line" VALUES(1,1,5);
INSERT INTO "committed_line" VALUES(2,1,5);
INSERT INTO "committed_line" VALUES(3,2,7);
INSERT INTO "committed_line" VALUES(4,2,8);
CREATE TABLE committed_order (id integer primary key, code text not null);
INSERT INTO "committed_order" VALUES(1,'A');
INSERT INTO "committed_order" VALUES(2,'B');
CREATE TABLE detached_line (
        id integer primary key, order_id integer not null references detached_order, quantity integer not null
    );
CREATE TABLE detached_order (id integer primary key, code text not null);
CREATE TABLE failed_line (
        id integer primary key, order_id integer not null references failed_order, quantity integer not null
    );
CREATE TABLE failed_order (id integer primary key, code text not null);
INSERT INTO "failed_order" VALUES(1,'A');
INSERT INTO "failed_order" VALUES(2,'B');
CREATE TABLE `inlade_ledger` (
                run TEXT NOT NULL,
                import_name TEXT NOT NULL,
                part INTEGER NOT NULL,
                committed_at TIMESTAMPTZ NOT NULL,
                watermark TEXT,
                format INTEGER NOT NULL DEFAULT 1,
                PRIMARY KEY (run, import_name, part)
            );
INSERT INTO "inlade_ledger" VALUES('44537299-752a-4847-96f0-0562ceeff408','before of failed #2',0,'2026-12-31 07:08:07.486+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('44537299-752a-4847-96f0-0562ceeff408','failed_orders #3',0,'2026-12-31 07:08:07.774+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('ede1d32f-eace-4dac-8ce3-46e1470383b9','before of committed #2',0,'2026-12-31 07:08:15.185+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('ede1d32f-eace-4dac-8ce3-46e1470383b9','committed_orders #3',0,'2026-12-31 07:08:15.498+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('ede1d32f-eace-4dac-8ce3-46e1470383b9','committed_lines #4',0,'2026-12-31 07:08:15.789+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('0ec48981-bcf6-42a6-8d47-a659ba4d1a2c','before of written #2',0,'2026-12-31 07:08:21.907+00:00',NULL,1);
INSERT INTO "inlade_ledger" VALUES('0ec48981-bcf6-42a6-8d47-a659ba4d1a2c','written_orders #3',0,'2026-12-31 07:08:22.360+00:00',NULL,1);
CREATE TABLE journal (plan text);
INSERT INTO "journal" VALUES('failed');
INSERT INTO "journal" VALUES('committed');
INSERT INTO "journal" VALUES('written');
CREATE TABLE visit (code text);
CREATE TABLE written_line (
        id integer primary key, order_id integer not null references written_order, quantity integer not null
    );
CREATE TABLE written_order (id integer primary key, code text not null);
INSERT INTO "written_order" VALUES(1,'A');
INSERT INTO "written_order" VALUES(2,'B');
COMMIT;
