package app

import (
	"context"
	"errors"

	"streamer/internal/config"
	"streamer/policies"
)

// lookupCache is what the app has loaded of its lookups.
type lookupCache struct{}

// Compile returns a config's plan, with its lookups loaded.
func (a *App) Compile(_ context.Context, c *config.Config) (*policies.Plan, error) {
	plan, err := policies.Compile(c)
	lookups, loadErr := policies.LoadLookups(c)
	if err = errors.Join(loadErr, err); err != nil {
		return nil, err
	}
	return plan.WithLookups(lookups), nil
}
