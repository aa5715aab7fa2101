package database

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"streamer/internal/table"
)

// dialect is how one kind of database differs from the others.
type dialect struct {
	title, driver string
	// source spells an address as the driver takes it.
	source            func(*url.URL) string
	quotes, parameter string
	// mostParameters bounds those of one statement, and longestName the bytes of a name that would be cut without a word.
	mostParameters, longestName int
	// columns lists a table's column names and types, given its schema (or empty text) and name.
	columns string
	// types has the type that a new column gets; a decimal's takes its precision and scale.
	types        map[table.Kind]string
	tableOptions string
	timeLayout   string
}

var dialects = map[string]*dialect{
	"postgres": postgres, "postgresql": postgres, "mysql": mysql, "mariadb": mysql, "sqlserver": sqlServer, "mssql": sqlServer, "sqlite": sqlite,
}

// withOptions returns an address's options, with defaults for those that it lacks.
func withOptions(u *url.URL, defaults url.Values) url.Values {
	for key, values := range u.Query() {
		defaults[key] = values
	}
	return defaults
}

var postgres = &dialect{
	title: "PostgreSQL", driver: "pgx", quotes: `""`, parameter: "$", mostParameters: 8000, longestName: 63,
	source: func(u *url.URL) string { return u.String() },
	columns: `SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END
		FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
		WHERE attrelid = to_regclass(concat(quote_ident(nullif($1, '')) || '.', quote_ident($2))) AND attnum > 0 AND NOT attisdropped`,
	types: map[table.Kind]string{
		table.Bool: "boolean", table.Int: "integer", table.Long: "bigint", table.Real: "double precision", table.Decimal: "numeric(%d,%d)",
		table.String: "text", table.Datetime: "timestamptz", table.Date: "date", table.Timespan: "interval", table.GUID: "uuid",
		table.Dynamic: "json", table.Binary: "bytea",
	},
	timeLayout: "2006-01-02T15:04:05.999999Z",
}

var mysql = &dialect{
	title: "MySQL", driver: "mysql", quotes: "``", parameter: "?", mostParameters: 8000,
	source: func(u *url.URL) string {
		options := withOptions(u, url.Values{"tls": {"preferred"}, "innodb_lock_wait_timeout": {"3600"}})
		// Otherwise the server may cut a value to fit, or shift a time.
		options.Set("sql_mode", "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO'")
		options.Set("time_zone", "'+00:00'")
		password, _ := u.User.Password()
		password, server := cmp.Or(password, options.Get("password")), "tcp("+u.Host+")"
		if socket := options.Get("socket"); socket != "" {
			server = "unix(" + socket + ")"
		}
		options.Del("password") // the driver would set a server's variable to an option that it does not know
		options.Del("socket")
		return fmt.Sprintf("%s:%s@%s/%s?%s", u.User.Username(), password, server, url.PathEscape(strings.TrimPrefix(u.Path, "/")), options.Encode())
	},
	columns: `SELECT column_name, column_type FROM information_schema.columns WHERE ` + mysqlTable,
	types: map[table.Kind]string{
		table.Bool: "boolean", table.Int: "int", table.Long: "bigint", table.Real: "double", table.Decimal: "decimal(%d,%d)",
		table.String: "longtext", table.Datetime: "datetime(6)", table.Date: "date", table.Timespan: "bigint", table.GUID: "char(36)",
		table.Dynamic: "longtext", table.Binary: "longblob",
	},
	tableOptions: " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin",
	timeLayout:   "2006-01-02 15:04:05.999999",
}

const mysqlTable = `table_schema = coalesce(nullif(?, ''), database()) AND table_name = ?`

var sqlServer = &dialect{
	title: "SQL Server", driver: "sqlserver", quotes: "[]", parameter: "@p", mostParameters: 1000, // which also bounds the rows
	source: func(u *url.URL) string {
		spelled := url.URL{Scheme: "sqlserver", User: u.User, Host: u.Host, Path: u.Path, RawQuery: u.RawQuery}
		if options := u.Query(); !options.Has("database") { // with it, the path is an instance's name, as the driver has it
			options.Set("database", strings.TrimPrefix(u.Path, "/"))
			spelled.Path, spelled.RawQuery = "", options.Encode()
		}
		return spelled.String()
	},
	columns: `SELECT name, concat(type_name(system_type_id), CASE
			WHEN type_name(system_type_id) IN ('decimal', 'numeric') THEN concat('(', precision, ',', scale, ')')
			WHEN type_name(system_type_id) IN ('datetime2', 'datetimeoffset') THEN concat('(', scale, ')')
			WHEN type_name(system_type_id) = 'binary' THEN concat('(', max_length, ')') END)
		FROM sys.columns WHERE object_id = object_id(concat(quotename(nullif(@p1, '')) + '.', quotename(@p2)))`,
	types: map[table.Kind]string{
		table.Bool: "bit", table.Int: "int", table.Long: "bigint", table.Real: "float", table.Decimal: "decimal(%d,%d)",
		table.String: "nvarchar(max)", table.Datetime: "datetime2(6)", table.Date: "date", table.Timespan: "bigint", table.GUID: "uniqueidentifier",
		table.Dynamic: "nvarchar(max)", table.Binary: "varbinary(max)",
	},
	timeLayout: "2006-01-02T15:04:05.999999Z",
}

// Its driver binds parameters in a time that grows with the square of their number.
var sqlite = &dialect{
	title: "SQLite", driver: "sqlite", quotes: `""`, parameter: "?", mostParameters: 100,
	source: func(u *url.URL) string {
		return "file:" + u.EscapedPath() + "?_txlock=immediate&_pragma=busy_timeout(3600000)"
	},
	columns: `SELECT name, type FROM pragma_table_info(?2, nullif(?1, ''))`,
	types: map[table.Kind]string{
		table.Bool: "INTEGER", table.Int: "INTEGER", table.Long: "INTEGER", table.Real: "REAL", table.Decimal: "TEXT",
		table.String: "TEXT", table.Datetime: "TEXT", table.Date: "TEXT", table.Timespan: "INTEGER", table.GUID: "TEXT",
		table.Dynamic: "TEXT", table.Binary: "BLOB",
	},
	timeLayout: "2006-01-02T15:04:05.000000Z",
}

func (d *dialect) typeFor(t table.Type) string {
	if name := d.types[t.Kind]; strings.Contains(name, "%") {
		return fmt.Sprintf(name, t.Precision, t.Scale)
	}
	return d.types[t.Kind]
}
