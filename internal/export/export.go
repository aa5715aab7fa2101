// Package export copies a query's results out of the lake, to files or into a SQL database.
package export

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/sink"
)

// Export says what to copy, and where. Every field but Query and To may be zero.
type Export struct {
	// Query's At must be negative to read up to the latest cursor.
	Query query.Query
	// To is a folder, or the address of a bucket or a database.
	To string
	// Columns gives some keys of the results a type, for Parquet and SQL.
	Columns []table.Field
	// Continuous is the name under which the export remembers its cursor.
	Continuous string
	// Replace puts the results in place of the SQL table's rows, or of the files that the last Replace wrote with this prefix.
	// If the query has a Time, only the SQL table's rows within its times are replaced.
	Replace bool
	// Once, if set, names this delivery to a database, which takes it only the first time.
	Once string

	Files Files
	SQL   SQL
}

// Result is what one run delivered.
type Result struct {
	Rows int64
	// After and Cursor bound the entries whose rows were read.
	After, Cursor int64
	Files         []File
	// Recovered counts the files that another run had committed but not yet put in place.
	Recovered int
	// Database and Table say where rows for SQL went. Database holds no secret.
	Database, Table string
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:=+-]{0,127}$`)

// Check refuses settings that make no sense. Its errors never quote To.
func (e *Export) Check() error {
	toSQL := database.IsAddress(e.To)
	switch q := e.Query; {
	case e.To == "":
		return config.Errorf("say where the rows go: --to takes a folder, a bucket, %s", database.Addresses)
	case e.Continuous != "" && !validName.MatchString(e.Continuous):
		return config.Errorf("--continuous takes a name of letters, digits, _, - and .")
	case e.Continuous != "" && (q.Limit > 0 || q.Count || len(q.By) > 0 || e.Replace):
		return config.Errorf("--continuous gives each row once, so it does not go with --limit, --count, --by or --replace")
	case toSQL && e.Files != Files{}:
		return config.Errorf("--format, --compress, --headers, --prefix, --size-limit and --verbatim are for files, and --to names a database")
	case !toSQL && (e.SQL != SQL{} || connectionString.MatchString(e.To)):
		return config.Errorf("to export into a database, --to must be %s", database.Addresses)
	case !toSQL && len(e.Columns) > 0 && e.Files.Format != parquet:
		return config.Errorf("--column gives types, which only Parquet and SQL have")
	}
	return e.Files.check()
}

// connectionString knows other spellings of a database's address, which must not become a folder's name, password and all.
var connectionString = regexp.MustCompile(`(?i)^jdbc:|(password|pwd)\s*=|@(tcp|unix)\(|^[^/]*:[^/]*@`)

// MarkKey is where the journal remembers a continuous export. Its position is the cursor that has been
// exported, then "sql", or "files", a hash of the destination and the id of the run that got there.
func MarkKey(table, name string) string { return "export/" + table + "/" + name }

type position struct {
	cursor           int64
	kind, place, run string
}

const (
	kindFiles = "files"
	kindSQL   = "sql"
)

func parsePosition(text string) (p position) {
	_, _ = fmt.Sscan(text, &p.cursor, &p.kind, &p.place, &p.run) // what is absent stays empty
	return p
}

func (p position) String() string {
	if p.kind == kindSQL {
		return fmt.Sprint(p.cursor, " ", p.kind)
	}
	return fmt.Sprint(p.cursor, " ", p.kind, " ", p.place, " ", p.run)
}

func (e *Export) markKey() string { return MarkKey(e.Query.Table, e.Continuous) }

func (e *Export) errElsewhere() error {
	return config.Errorf("the export %s of table %s goes somewhere else, and its rows would be split between the two places; "+
		"choose another name, or start over with `streamer export %[2]s --continuous %[1]s --forget`", e.Continuous, e.Query.Table)
}

// errOvertaken says that another run of a continuous export committed first, and that this one delivered nothing.
var errOvertaken = errors.New("another run of this export committed first")

// untilCommitted runs an attempt again each time that it is overtaken.
func untilCommitted(attempt func() (Result, error)) (Result, error) {
	for {
		if result, err := attempt(); !errors.Is(err, errOvertaken) {
			return result, err
		}
	}
}

// moveMark commits the position that next makes of a mark's present one.
func moveMark(ctx context.Context, lake *sink.Lake, key string, next func(at string) (string, error)) error {
	_, err := lake.Update(ctx, func(state *journal.State) (*journal.Change, error) {
		to, err := next(state.Marks[key])
		if err != nil || to == state.Marks[key] {
			return nil, err
		}
		return &journal.Change{Command: "export", Marks: []journal.Mark{{Key: key, From: state.Marks[key], To: to}}}, nil
	})
	return err
}

// Forget takes a continuous export out of the journal. It leaves the destination as it is.
func Forget(ctx context.Context, lake *sink.Lake, table, name string) error {
	return moveMark(ctx, lake, MarkKey(table, name), func(at string) (string, error) {
		if at == "" {
			return "", config.Errorf("table %s has no continuous export %q", table, name)
		}
		return "", nil
	})
}
