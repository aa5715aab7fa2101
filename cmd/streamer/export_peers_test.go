//go:build peers

package main

import (
	"net/url"
	"strings"
	"testing"

	"streamer/internal/database"
	"streamer/internal/peers"
)

func startDatabase(t *testing.T, start func() (*peers.Database, error)) sqlSite {
	t.Helper()
	s := newSite(t, idTable)
	server, err := start()
	s.check(err)
	t.Cleanup(server.Remove)
	s.ingest("a", ids(0, 1))

	address, _ := url.Parse(server.URL)
	address.User = url.UserPassword("loader", "s3cret but wrong")
	if _, stderr, code := s.try("", "export", "a", "--to", address.String()); code != exitFailed || strings.Contains(stderr, "s3cret") {
		t.Errorf("a wrong password exited %d: %s", code, stderr)
	}
	address.User, s.env = url.User("loader"), []string{database.PasswordVariable + "=" + peers.DatabasePassword}
	s.start("export", "a", "--to", address.String(), "--into", "from_variable", "--create").succeed()
	return s.withDatabase(server.URL)
}

func TestExportToPostgreSQL(t *testing.T) {
	s := startDatabase(t, peers.PostgreSQL)
	s.exec("CREATE SCHEMA \"Other\"; CREATE DOMAIN price AS numeric(6,2); CREATE TYPE mood AS ENUM ('calm')")
	s.must(s.into("Other.t", "a", "--create", "--continuous", "n")...)
	s.wantRows(`SELECT id, lake_cursor FROM "Other".t, (SELECT lake_cursor FROM "Other".streamer_exports) e`, "0|2")
	s.fails(exitUsage, "would cut the name", s.into(strings.Repeat("long", 16), "a", "--create")...)
	sqlTarget{
		address: s.address,
		allTypes: []string{
			`true|-2147483648|9007199254740993|41.27|-1.23|99999999999999.9999|-1234567890123456789012345678.0123456789|café|2026-07-03T19:32:03.000456Z|2026-07-03T00:00:00Z|` +
				`26:03:04.5|0e984725-c51c-4bf4-9960-e1c80e27aba0|{"a":[1,null]}|ff85|x/y`,
			`false|2147483647|-9223372036854775808|-1e-300|9999.99|0.0001|0.0000000001||9999-12-31T23:59:59.999999Z|0001-01-01T00:00:00Z|` +
				`-00:00:01|00000000-0000-0000-0000-000000000000|"text"|00|x/y`,
		},
		cases: append(serverCases, []sqlCase{
			{"real", "0.1 + 0.2", "!more digits"}, {"real", "0.5", "0.5"}, {"float8", "nan", "NaN"}, {"float8", "-infinite", "-Inf"}, {"price", "1.234", "!column v is"},
			{"numeric", "0.1 + 0.2", "0.30000000000000004"}, {"numeric(5,-2)", "149", "!may not keep"}, {"money", "1.234", "!may not keep"},
			{"timestamp(3)", `"2026-01-01T00:00:00.0001Z"`, "!below a second"}, {"timestamp", `"2026-01-01T01:00:00+01:00"`, "2026-01-01T00:00:00Z"},
			{"interval(0)", `"1.5s"`, "!below a second"}, {"interval", `"-100000d1us"`, "-2400000:00:00.000001"}, {"bigint", `"1s" as timespan`, "1000000"},
			{"text", `"a\u0000"`, "!U+0000"}, {"jsonb", `{a: [1]}`, `{"a": [1]}`}, {"json", `""`, `""`}, {"mood", `"calm"`, "calm"}, {"int[]", `"{1,2}"`, "{1,2}"},
			{"bytea", `"abcd"`, "!v=binary"},
		}...),
	}.test(t)
}

// serverCases hold for PostgreSQL and MariaDB alike.
var serverCases = []sqlCase{
	{"decimal(6,2)", "1.234", "!column v is"}, {"decimal(6,2)", "1.2", "1.20"}, {"decimal(6,2)", "10000", "!no row"}, {"decimal(60,30)", "0.1", "0.100000000000000000000000000000"},
	{"smallint", "40000", "!no row"}, {"varchar(3)", `"abc "`, "!longer than"}, {"varchar(3)", `"ééé"`, "ééé"}, {"date", `"2026-01-01T01:00:00Z"`, "!time of day"},
}

func TestExportToMariaDB(t *testing.T) {
	s := startDatabase(t, peers.MariaDB)
	s.exec("CREATE TABLE plain (id bigint) ENGINE=MyISAM")
	s.fails(exitUsage, "has no transactions", s.into("shop.plain", "a")...)
	sqlTarget{
		address: s.address,
		allTypes: []string{
			`1|-2147483648|9007199254740993|41.27|-1.23|99999999999999.9999|-1234567890123456789012345678.0123456789|café|2026-07-03 19:32:03.000456|2026-07-03|` +
				`93784500000|0e984725-c51c-4bf4-9960-e1c80e27aba0|{"a":[1,null]}|ff85|x/y`,
			`0|2147483647|-9223372036854775808|-1e-300|9999.99|0.0001|0.0000000001||9999-12-31 23:59:59.999999|0001-01-01|` +
				`-1000000|00000000-0000-0000-0000-000000000000|"text"|00|x/y`,
		},
		cases: append(serverCases, []sqlCase{
			{"float", "0.1 + 0.2", "!more digits"}, {"double", "nan", "!MySQL does not have"}, {"double(7,2)", "1.234", "!may not keep"},
			{"datetime", `"2026-01-01T00:00:00.5Z"`, "!below a second"}, {"timestamp", `"2026-01-01T00:00:00Z"`, "2026-01-01 00:00:00"},
			{"text", `"😀"`, "!Incorrect string value"}, {"int unsigned", "-1", "!Out of range"}, {"binary(4)", `"AA==" as binary`, "!would pad"},
			{"enum('a')", `"b"`, "!no row"}, {"json", `{a: 1}`, `{"a":1}`}, {"bit(1)", "true", "\x01"},
		}...),
	}.test(t)
}

// testBucket exports into a bucket, and runs sql on a lake there.
func testBucket(t *testing.T, address func(prefix string) string, readersRoot string) {
	t.Helper()
	s := newSite(t, idTable)
	inFolder := func(prefix string) []string {
		back := newSite(t, "tables: {a: {columns: {id: long}}}")
		folder, options, _ := strings.Cut(address(prefix), "?")
		back.must("ingest", "a", folder+"/*.csv?"+options)
		return strings.Fields(back.must("query", "a", ".id"))
	}
	rows := s.exportAmidKills("--to", address("out"), "--size-limit", "4KB")
	s.wantIDs(inFolder("out"), rows)
	s.must("export", "a", "select(.id >= 5 and .id < 50)", "--to", address("replaced"), "--replace", "--size-limit", "1KB", "--prefix", "at=10:00+01")
	s.must("export", "a", "select(.id < 5)", "--to", address("replaced"), "--replace", "--prefix", "at=10:00+01")
	s.wantIDs(inFolder("replaced"), 5)

	s = newSite(t, "lake: '%s'\n%s", address("lake"), oddPartitions)
	s.wantOddPartitionsInSQL()
	if views := s.must("sql", "--views"); !strings.Contains(views, "'"+readersRoot+"/a/data/") || strings.Contains(views, "sig=") {
		t.Errorf("the views are %.1000s", views)
	}
}

func TestExportAndSQLOnS3(t *testing.T) {
	minio := startMinIO(t)
	testBucket(t, func(prefix string) string { return minio.URL(minio.Address, prefix) }, "s3://lakes/lake")
}

func TestExportAndSQLOnAzure(t *testing.T) {
	bucket, _, err := peers.Azurite(t.TempDir())
	azurite := useBucket(t, bucket, err)
	testBucket(t, func(prefix string) string { return azurite.URL(azurite.Address, prefix) }, "az://lakes/lake")
}
