package database

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"streamer/internal/table"
	"streamer/internal/value"
)

func TestAddresses(t *testing.T) {
	t.Setenv(PasswordVariable, "from/variable")
	for address, want := range map[string]string{
		"postgresql://u@h:1/d?sslmode=require": "postgresql://h:1/d postgresql://u:from%2Fvariable@h:1/d?sslmode=require",
		"postgres:///d?host=/run/postgresql":   "postgres:///d postgres:///d?host=/run/postgresql",
		"mariadb://u:p%40%2F@h/d?tls=true":     "mariadb://h/d u:p@/@tcp(h)/d?innodb",
		"mysql://u:@/d?socket=/run/s":          "mysql:///d u:@unix(/run/s)/d?innodb",
		"mssql://u:p@h:1/d?encrypt=true":       "mssql://h:1/d sqlserver://u:p@h:1?database=d&encrypt=true",
		"sqlserver://u:p@h/inst?database=d":    "sqlserver://h/inst sqlserver://u:p@h/inst?database=d",
		"sqlite:///a b/c?.db":                  "sqlite:/a b/c?.db file:/a%20b/c%3F.db?",
	} {
		if db, source, err := resolve(address); err != nil || !strings.HasPrefix(db.Name+" "+source, want) {
			t.Errorf("%s gave %v, %s, %v", address, db, source, err)
		}
	}
}

// However a password is written, an address is refused or named without it.
func FuzzPasswordStaysOutOfNames(f *testing.F) {
	for _, around := range []string{"", "1/", "1?", "1#", "@", "a@b/", "%", ";", "1/%2f@x/", "@h/é "} {
		f.Add(around, around)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "s3cret"
		for _, password := range []string{before + secret + after, url.QueryEscape(before + secret + after)} {
			db, _, err := resolve("postgres://user:" + password + "@host/d")
			if err == nil && db.Name != "postgres://host/d" || err != nil && strings.Contains(err.Error(), secret) {
				t.Errorf("%q gave %v, %v", password, db, err)
			}
		}
	})
}

// No SQL Server runs in the tests, so this only pins what it would be sent.
func TestWhatSQLServerIsSent(t *testing.T) {
	db := &DB{dialect: sqlServer}
	for _, c := range []struct {
		column string
		from   table.Kind
		given  value.Value
		want   string
	}{
		{"bit", table.Bool, value.Bool(true), "true"},
		{"float", table.Real, value.Float(0.1), "0.1"},
		{"varbinary", table.Binary, value.Null, "[]byte(nil)"},
		{"nvarchar", table.String, value.String("é"), `"é"`},
		{"varchar", table.String, value.String("é"), "is not ASCII"},
		{"money", table.Real, value.Float(1.00001), "digits"},
		{"datetime2(7)", table.Datetime, value.String("2027-01-02T03:04:05.000006Z"), `"2027-01-02T03:04:05.000006Z"`},
		{"datetime", table.Datetime, value.String("2027-01-02T03:04:05.001Z"), "more digits below a second"},
	} {
		b, err := db.Bind(Column{"v", c.column}, table.Type{Kind: c.from})
		if err != nil {
			t.Fatal(err)
		}
		parameter, err := b.Parameter(c.given)
		if got := fmt.Sprintf("%#v %v", parameter, err); !strings.Contains(got, c.want) {
			t.Errorf("%s gave %s", c.column, got)
		}
	}
	in := db.NewInserter(nil, ParseTable("dbo.a]b"), []*Binding{{Column: Column{Name: "x"}}, {Column: Column{Name: "y"}}})
	if in.parameters = make([]any, 4); in.statement() != "INSERT INTO [dbo].[a]]b] ([x], [y]) VALUES (@p1,@p2),(@p3,@p4)" {
		t.Error(in.statement())
	}
}
