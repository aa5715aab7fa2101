package duckdb

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"streamer/internal/config"
	"streamer/internal/value"
	"streamer/sink"
)

// settings follows the views. DuckDB's own JSON rounds decimals or makes text of them, so
// streamer_cell gives each cell's JSON text, with times and bytes as `streamer query` spells them.
const settings = `SET TimeZone = 'UTC';
SET temp_directory = %s;
CREATE MACRO streamer_cell(v) AS CASE
  WHEN typeof(v) LIKE 'DECIMAL%%)' THEN regexp_replace(v::VARCHAR, '^(-?)\.', '\10.')
  WHEN typeof(v) IN ('FLOAT', 'DOUBLE') THEN replace(replace(replace(v::VARCHAR, '-nan', 'nan'), 'nan', 'NaN'), 'inf', 'Infinity')
  WHEN typeof(v) = 'TIMESTAMP WITH TIME ZONE'
    THEN '"' || coalesce(strftime(make_timestamp(epoch_us(TRY_CAST(v AS TIMESTAMPTZ))), '%%Y-%%m-%%dT%%H:%%M:%%S.%%fZ'), v::VARCHAR) || '"'
  WHEN typeof(v) = 'BLOB' THEN '"' || base64(v::VARCHAR::BLOB) || '"'
  ELSE to_json(v)::VARCHAR END;
`

// Query runs one SELECT over the views, and calls emit with each row, which is valid only during the call.
func Query(ctx context.Context, lake *sink.Lake, root, query string, emit func(value.Value) error) error {
	program, err := exec.LookPath("duckdb")
	if err != nil {
		return errors.New("this needs DuckDB's program `duckdb` on PATH; install it with `conda install -c conda-forge duckdb-cli` or " +
			"`brew install duckdb`, or from https://duckdb.org/install")
	}
	scratch, err := os.MkdirTemp("", "streamer-sql-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	var script bytes.Buffer
	if err := WriteViews(ctx, &script, lake, root); err != nil {
		return err
	}
	fmt.Fprintf(&script, settings, literal(filepath.Join(scratch, "spill")))
	views := filepath.Join(scratch, "views.sql")
	if err := os.WriteFile(views, script.Bytes(), 0o600); err != nil {
		return err
	}
	return run(ctx, program, views, query, emit)
}

func run(ctx context.Context, program, views, query string, emit func(value.Value) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	// The query is an argument, since in a script a line of it could be taken for one of the program's own commands.
	command := exec.CommandContext(running, program, "-batch", "-bail", "-no-init", "-c", ".read "+strconv.Quote(views), "-c",
		"COPY (SELECT streamer_cell(COLUMNS(*)) AS '\\0' FROM (FROM (\n"+strings.TrimRight(query, "; \t\r\n")+"\n))) TO '/dev/stdout' (FORMAT json)")
	var complaints strings.Builder
	command.Stderr = &complaints
	rows, err := command.StdoutPipe()
	if err != nil {
		return err
	} else if err := command.Start(); err != nil {
		return err
	}
	if err = readRows(rows, emit); err != nil {
		stop()
	}
	if failure := command.Wait(); failure != nil && (err == nil || complaints.Len() > 0) {
		err = explain(cmp.Or(strings.TrimSpace(complaints.String()), failure.Error()))
	}
	return cmp.Or(context.Cause(ctx), err)
}

func explain(complaint string) error {
	switch {
	case strings.HasPrefix(complaint, "Parser Error"):
		return config.Errorf("%s\nsql takes one query that gives rows; for other statements, start duckdb on what `streamer sql --views` prints", complaint)
	case strings.HasPrefix(complaint, "Binder Error"), strings.HasPrefix(complaint, "Catalog Error"):
		return config.Errorf("%s", complaint)
	default:
		return fmt.Errorf("duckdb: %s", complaint)
	}
}

func readRows(from io.Reader, emit func(value.Value) error) error {
	lines, scanner := bufio.NewScanner(from), value.Scanner{Arena: new(value.Arena)}
	lines.Buffer(make([]byte, 256<<10), math.MaxInt)
	for lines.Scan() {
		scanner.Arena.Reset()
		row, err := scanner.Parse(value.View(lines.Bytes()))
		if err != nil {
			return fmt.Errorf("duckdb printed something other than rows: %w", err)
		}
		cells := scanner.Arena.Members(len(row.Members()))
		for i, cell := range row.Members() {
			cells[i] = cell // null stays, and so does the text of what JSON cannot hold, such as NaN
			if parsed, err := scanner.Parse(cell.Value.Str()); err == nil {
				cells[i].Value = parsed
			}
		}
		if err := emit(value.Object(cells)); err != nil {
			return err
		}
	}
	return lines.Err()
}
