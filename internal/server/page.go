package server

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var page embed.FS

// pageFiles serves the status page, which holds no data of its own.
func pageFiles() http.Handler {
	files, _ := fs.Sub(page, "page") // the name is valid
	return http.FileServerFS(files)
}
