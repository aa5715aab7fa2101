// Package database opens PostgreSQL, MySQL, SQL Server and SQLite by address, and knows how their SQL and types differ.
// It links no driver: the program that uses it does.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"streamer/internal/config"
)

// PasswordVariable names the environment variable that has the password for an address with a user and none.
const PasswordVariable = "STREAMER_DATABASE_PASSWORD"

// Addresses shows the forms that Open takes.
const Addresses = "postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE, sqlserver://USER@HOST/DATABASE or sqlite:FILE"

// DB is an open database.
type DB struct {
	*sql.DB
	// Name says which database it is, and holds no secret.
	Name    string
	dialect *dialect
}

func dialectOf(address string) (d *dialect, rest string) {
	scheme, rest, found := strings.Cut(address, ":")
	if !found {
		return nil, ""
	}
	return dialects[strings.ToLower(scheme)], rest
}

// IsAddress tells a database's address from a folder's or a bucket's.
func IsAddress(address string) bool {
	d, _ := dialectOf(address)
	return d != nil
}

// Secrets returns the passwords that an address stands for, which no output may show.
func Secrets(address string) []string {
	secrets := []string{os.Getenv(PasswordVariable)}
	if u, err := url.Parse(address); err == nil {
		password, _ := u.User.Password()
		secrets = append(secrets, password)
		for key, values := range u.Query() {
			if key = strings.ToLower(key); key == "pwd" || strings.Contains(key, "password") {
				secrets = append(secrets, values...)
			}
		}
	}
	return secrets
}

// Open connects to the database at an address.
func Open(ctx context.Context, address string) (*DB, error) {
	const patience = 30 * time.Second
	db, source, err := resolve(address)
	if err != nil {
		return nil, err
	}
	if db.DB, err = sql.Open(db.dialect.driver, source); err != nil {
		return nil, config.Errorf("%s: %v", db.Name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		_ = db.Close() // it never opened
		return nil, fmt.Errorf("opening %s: %w", db.Name, err)
	}
	return db, nil
}

// OpenExisting is Open that makes no SQLite file.
func OpenExisting(ctx context.Context, address string) (*DB, error) {
	if db, _, err := resolve(address); err == nil && db.dialect == sqlite {
		if _, err := os.Stat(strings.TrimPrefix(db.Name, "sqlite:")); err != nil {
			return nil, err
		}
	}
	return Open(ctx, address)
}

// resolve returns a database that is not yet open, and what its driver is to be given.
func resolve(address string) (db *DB, source string, _ error) {
	d, rest := dialectOf(address)
	if path := strings.TrimPrefix(rest, "//"); d == sqlite && path != "" && path != ":memory:" {
		return &DB{Name: "sqlite:" + path, dialect: d}, d.source(&url.URL{Path: path}), nil
	}
	u, err := url.Parse(address)
	// An @ past the host means that a password ran on into what would be shown, or sent to another host.
	if d == nil || d == sqlite || err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(cmp.Or(u.RawPath, u.Path)+u.RawQuery, "@") {
		return nil, "", config.Errorf("a database's address is %s; in a password write @ / ? # %% as %%40 %%2F %%3F %%23 %%25, or put it in %s", Addresses, PasswordVariable)
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil || strings.ContainsAny(u.Host+u.Path, ";=") {
		return nil, "", config.Errorf("a database's options follow its address as ?NAME=VALUE&NAME=VALUE")
	}
	if _, given := u.User.Password(); !given && u.User != nil && os.Getenv(PasswordVariable) != "" {
		u.User = url.UserPassword(u.User.Username(), os.Getenv(PasswordVariable))
	}
	return &DB{Name: u.Scheme + "://" + u.Host + u.Path, dialect: d}, d.source(u), nil
}

// Parameter returns how a statement names its nth parameter, counting from 1.
func (db *DB) Parameter(n int) string {
	if db.dialect.parameter == "?" {
		return "?"
	}
	return fmt.Sprint(db.dialect.parameter, n)
}

// Quote makes an identifier of any name.
func (db *DB) Quote(name string) string {
	opening, closing := db.dialect.quotes[:1], db.dialect.quotes[1:]
	return opening + strings.ReplaceAll(name, closing, closing+closing) + closing
}
