package app

import (
	"io"
	"slices"

	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/internal/output"
)

// Secrets lists what no output may show of a config.
func Secrets(c *config.Config) []string {
	secrets := c.Secrets()
	for _, job := range c.Jobs {
		for _, step := range job.Steps {
			if step.Ingest != nil {
				secrets = slices.Concat(secrets, database.Secrets(step.Ingest.Database), database.Secrets(step.Ingest.URL))
			} else if step.Export != nil {
				secrets = append(secrets, database.Secrets(step.Export.To)...)
			}
		}
	}
	return secrets
}

// secrets returns what cleans a text that is to be stored or served.
func (a *App) secrets(c *config.Config) *output.Redactor {
	redactor := output.NewRedactor(io.Discard)
	redactor.Hide(append(Secrets(c), a.Hidden...)...)
	return redactor
}
