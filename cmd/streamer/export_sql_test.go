package main

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/internal/database"
)

// sqlTarget is a database to export into, and what to expect of it.
type sqlTarget struct {
	address string
	// allTypes is the rows of all_types.jsonl as its driver reads them.
	allTypes []string
	cases    []sqlCase
}

// sqlCase sends what jq gives into a column of a type. It arrives as want, or fails with those words after "!".
type sqlCase struct{ column, jq, want string }

type sqlSite struct {
	*site
	address string
	db      *database.DB
}

func (s *site) withDatabase(address string) sqlSite {
	s.Helper()
	db, err := database.Open(s.Context(), address)
	s.check(err)
	s.Cleanup(func() { s.check(db.Close()) })
	return sqlSite{s, address, db}
}

func (s sqlSite) exec(statement string) {
	s.Helper()
	_, err := s.db.ExecContext(s.Context(), statement)
	s.check(err)
}

// rows returns each row's cells between bars, sorted.
func (s sqlSite) rows(query string) (lines []string) {
	s.Helper()
	rows, err := s.db.QueryContext(s.Context(), query)
	s.check(err)
	types, err := rows.ColumnTypes()
	s.check(err)
	for rows.Next() {
		cells, texts := make([]any, len(types)), make([]string, len(types))
		for i := range cells {
			cells[i] = new(any)
		}
		s.check(rows.Scan(cells...))
		for i, cell := range cells {
			texts[i] = cellText(*cell.(*any), types[i])
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	s.check(rows.Err())
	slices.Sort(lines)
	return lines
}

func cellText(cell any, column *sql.ColumnType) string {
	switch v := cell.(type) {
	case []byte:
		if column.Name() == "binary" {
			return hex.EncodeToString(v)
		}
		return string(v)
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(v)
	}
}

func (s sqlSite) wantRows(query string, want ...string) {
	s.Helper()
	if got := s.rows(query); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Fatalf("%s gave\n%.2000s\nwant\n%s", query, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (s sqlSite) into(table string, args ...string) []string {
	return append([]string{"export", "--to", s.address, "--into", table}, args...)
}

const allNull = "<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>|<nil>"

func (target sqlTarget) test(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"every type": target.testEveryType, "existing columns": target.testExistingColumns, "one transaction": target.testOneTransaction,
		"odd names": target.testOddNames, "continuous": target.testContinuous,
	} {
		t.Run(name, test)
	}
}

func (target sqlTarget) testEveryType(t *testing.T) {
	s := allTypesSite(t).withDatabase(target.address)
	var columns []string
	for name := range strings.FieldsSeq("bool int long real small medium wide string datetime date timespan guid dynamic binary part") {
		columns = append(columns, s.db.Quote(name))
	}
	s.must(s.into("whole", "all_types", "--create")...)
	s.must(s.into("shaped", "all_types", ownColumns, "--create")...)
	for _, table := range []string{"whole", "shaped"} {
		s.wantRows("SELECT "+strings.Join(columns, ", ")+" FROM "+table, append(target.allTypes, allNull)...)
	}
	s.wantRows("SELECT count(_batch), count(_ingested_at) FROM whole", "3|3")
}

func (target sqlTarget) testExistingColumns(t *testing.T) {
	s := newSite(t, idTable).withDatabase(target.address)
	s.ingest("a", ids(0, 1))
	for i, c := range append(target.cases, []sqlCase{
		{"bigint", `1.5`, "!column v is"}, {"bigint", `"12"`, "12"}, {"bigint", `true`, "1"}, {"text", `0.1`, "0.1"}, {"text", `{"b":[1,""]}`, `{"b":[1,""]}`},
		{"double precision", `9007199254740993`, "!would lose digits"}, {"double precision", `0.1 + 0.2`, "0.30000000000000004"},
	}...) {
		table := fmt.Sprint("existing", i)
		s.exec("CREATE TABLE " + table + " (v " + c.column + ")")
		jq, given, _ := strings.Cut(c.jq, " as ")
		args := s.into(table, "a", "{v: ("+jq+")}")
		if given != "" {
			args = append(args, "--column", "v="+given)
		}
		_, stderr, code := s.try("", args...)
		got := s.rows("SELECT v FROM " + table)
		if words, fails := strings.CutPrefix(c.want, "!"); fails && (code == exitDone || !strings.Contains(stderr, words) || len(got) > 0) ||
			!fails && !slices.Equal(got, []string{c.want}) {
			t.Errorf("%v gave %q and said: %s", c, got, stderr)
		}
	}
}

func (target sqlTarget) testOneTransaction(t *testing.T) {
	s := newSite(t, idTable).withDatabase(target.address)
	s.ingest("a", ids(0, 20_000))
	s.fails(exitUsage, "give --create", s.into("keyed", "a")...)
	s.exec("CREATE TABLE keyed (ID bigint PRIMARY KEY, other int DEFAULT 7)")
	s.must(s.into("keyed", "a", "select(.id == 19999)")...)
	s.fails(exitFailed, "no row was added", s.into("keyed", "a")...)
	s.fails(exitFailed, "no row was added", s.into("keyed", "a", "{id: (.id % 19000)}", "--replace")...)
	s.fails(exitUsage, `has no column "more"`, s.into("keyed", "a", "{id, more: 1}")...)
	s.wantRows("SELECT * FROM keyed", "19999|7")
	s.must(s.into("keyed", "a", ". + {more: 2}", "--replace", "--create")...)
	s.wantRows("SELECT count(*), max(id), min(more) FROM keyed", "20000|19999|2")
	s.must(s.into("keyed", "a", "empty", "--replace")...)
	s.wantRows("SELECT id FROM keyed")

	s.must(s.into("large", "a", `select(.id < 40) | {text: ("é" * 300000)}`, "--create")...)
	s.wantRows("SELECT count(*), count(DISTINCT text) FROM large", "40|1")
}

func (target sqlTarget) testOddNames(t *testing.T) {
	s := newSite(t, idTable).withDatabase(target.address)
	s.ingest("a", ids(0, 1))
	const table, column, text = "Odd \"`]'; -- %s ?", "select \"`]'\\ $1 ?", `'); DROP TABLE x; -- \ 😀`
	s.must(s.into(table, "a", fmt.Sprintf("{%q: %q}", column, text), "--create", "--continuous", "odd")...)
	s.wantRows("SELECT "+s.db.Quote(column)+" FROM "+s.db.Quote(table), text)
}

func (target sqlTarget) testContinuous(t *testing.T) {
	s := newSite(t, idTable).withDatabase(target.address)
	rows := s.exportAmidKills("--to", s.address, "--create")
	s.wantIDs(s.rows("SELECT id FROM a"), rows)

	// The database's cursor decides, whatever the journal knows.
	s.must("export", "a", "--continuous", "n", "--forget")
	s.ingest("a", ids(rows, rows+1))
	s.fails(exitFailed, "no row was added", s.into("a", "a", "{id: 0.5}", "--continuous", "n")...)
	s.must(s.into("a", "a", "--continuous", "n")...)
	s.wantIDs(s.rows("SELECT id FROM a"), rows+1)

	var journal []byte
	for _, entry := range s.glob("lake/_streamer/journal/*") {
		text, err := os.ReadFile(entry)
		s.check(err)
		journal = append(journal, text...)
	}
	if text := string(journal); !strings.Contains(text, `"key":"export/a/n"`) || strings.Contains(text, "s3cr") || strings.Contains(text, "{id}") {
		t.Errorf("the journal has %s", text)
	}
}

func TestExportToSQLite(t *testing.T) {
	t.Parallel()
	sqlTarget{
		address: "sqlite:" + t.TempDir() + "/odd ?#%41.db",
		allTypes: []string{
			`1|-2147483648|9007199254740993|41.27|-1.23|99999999999999.9999|-1234567890123456789012345678.0123456789|café|2026-07-03T19:32:03.000456Z|2026-07-03|` +
				`93784500000|0e984725-c51c-4bf4-9960-e1c80e27aba0|{"a":[1,null]}|ff85|x/y`,
			`0|2147483647|-9223372036854775808|-1e-300|9999.99|0.0001|0.0000000001||9999-12-31T23:59:59.999999Z|0001-01-01|` +
				`-1000000|00000000-0000-0000-0000-000000000000|"text"|00|x/y`,
		},
		cases: []sqlCase{
			{"REAL", "nan", "!SQLite does not have"}, {"REAL", "infinite", "+Inf"}, {"STRING", `"007"`, "!declare the column TEXT"}, {"STRING", `"x7"`, "x7"},
			{"DECIMAL(30,4)", `"99999999999999.9999" as decimal(30,4)`, "!would lose digits"}, {"DECIMAL(6,2)", "1.25 as decimal(6,2)", "1.25"}, {"", `"007"`, "007"},
			{"TEXT", `"a\u0000b"`, "a\x00b"}, {"BOOLEAN", "true", "1"},
		},
	}.test(t)
}

func TestExportShowsNoPassword(t *testing.T) {
	t.Parallel()
	s := newSite(t, idTable)
	s.ingest("a", ids(0, 1))
	closed := freeAddress()
	for _, address := range []string{
		"postgres://u:s3cret@" + closed + "/d", "postgres://u@" + closed + "/d?password=s3cret&sslmode=wrong", "mysql://u:s3cret@" + closed + "/d?tls=wrong",
		"mysql://u@" + closed + "/d?password=s3cret", "sqlserver://u:s3cret@" + closed + "/d", "sqlserver://" + closed + "?user+id=u&Password=s3cret",
		"postgres://u:s3cret%zz@" + closed, "postgres://" + closed + "/s3cret@" + closed, "postgres://" + closed + "#s3cret@" + closed,
		"sqlserver://" + closed + "/d;password=s3cret", "postgress://u:s3cret@" + closed, "jdbc:mysql://u:s3cret@" + closed,
		"u:s3cret@tcp(" + closed + ")/d", "host=127.0.0.1 password=s3cret", "Server=127.0.0.1;Pwd=s3cret",
	} {
		if stdout, stderr, code := s.try("", "export", "a", "--to", address, "--continuous", "n"); code == exitDone || strings.Contains(stdout+stderr, "s3cret") {
			t.Errorf("%s exited %d: %s%s", address, code, stdout, stderr)
		}
	}
}
