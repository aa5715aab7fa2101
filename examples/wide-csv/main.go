// Command wide-csv prints the example's file: a header and 10,000 made-up rows.
package main

import (
	"log"
	"os"

	"streamer/internal/wide"
)

func main() {
	if _, err := os.Stdout.Write(wide.File(10_000)); err != nil {
		log.Fatal(err)
	}
}
