package peers

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"streamer/internal/database"
)

// Database is a SQL server with an empty database. The program that starts one must link its driver.
type Database struct {
	*Server
	// URL holds DatabasePassword.
	URL string
	dir string
}

// DatabasePassword has the characters that addresses treat specially.
const DatabasePassword = "s3cr@t/:?#% word"

// Remove ends the server and deletes its data.
func (d *Database) Remove() {
	d.Kill()
	os.RemoveAll(d.dir)
}

// newDatabase makes a folder for a server, with a file in it. Under root, nobody owns both and runs the server.
func newDatabase(scheme, name, file, content string) (*Database, error) {
	const nobody = 65534
	dir, err := os.MkdirTemp("", "streamer-"+scheme+"-")
	if err != nil {
		return nil, err
	}
	d := &Database{dir: dir, Server: &Server{Address: "127.0.0.1:" + FreePort(), log: filepath.Join(dir, "server.log")}}
	d.URL = (&url.URL{Scheme: scheme, User: url.UserPassword("loader", DatabasePassword), Host: d.Address, Path: "/" + name}).String()
	d.ready = func(ctx context.Context) error {
		db, err := database.Open(ctx, d.URL)
		if err != nil {
			return err
		}
		return db.Close()
	}
	if err = os.WriteFile(d.path(file), []byte(content), 0o644); err == nil && os.Geteuid() == 0 {
		d.attributes = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		err = os.Chown(dir, nobody, nobody)
	}
	return d, err
}

func (d *Database) path(name string) string { return filepath.Join(d.dir, name) }

func (d *Database) port() string { return d.Address[len("127.0.0.1:"):] }

func (d *Database) startAfter(setUp ...string) (*Database, error) {
	command := exec.Command(setUp[0], setUp[1:]...)
	command.Dir, command.SysProcAttr = d.dir, d.attributes
	if out, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w (.ci/run installs it, and .ci/peers puts it on PATH)\n%s", setUp[0], err, out)
	}
	return d, d.Start()
}

// PostgreSQL starts a server whose time zone is not UTC.
func PostgreSQL() (*Database, error) {
	d, err := newDatabase("postgres", "postgres", "password", DatabasePassword)
	if err != nil {
		return nil, err
	}
	d.args = []string{"postgres", "-D", d.path("data"), "-h", "127.0.0.1", "-p", d.port(), "-k", "", "-c", "timezone=Asia/Kathmandu"}
	d.stop = syscall.SIGQUIT
	return d.startAfter("initdb", "-D", d.path("data"), "-U", "loader", "--pwfile", d.path("password"), "--auth", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync")
}

// MariaDB starts a server whose defaults would change values: it is lax, latin1, and not in UTC.
func MariaDB() (*Database, error) {
	d, err := newDatabase("mysql", "shop", "init.sql", "CREATE DATABASE IF NOT EXISTS shop;\n"+
		"GRANT ALL ON *.* TO loader@'127.0.0.1' IDENTIFIED BY '"+DatabasePassword+"';\n")
	if err != nil {
		return nil, err
	}
	d.args = []string{
		"mariadbd", "--no-defaults", "--datadir=" + d.path("data"), "--bind-address=127.0.0.1", "--port=" + d.port(), "--socket=" + d.path("socket"),
		"--init-file=" + d.path("init.sql"), "--skip-name-resolve", "--sql-mode=", "--character-set-server=latin1", "--default-time-zone=+05:45",
	}
	return d.startAfter("mariadb-install-db", "--no-defaults", "--datadir="+d.path("data"), "--skip-test-db")
}
