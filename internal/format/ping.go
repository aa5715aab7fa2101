package format

import (
	"context"
	"fmt"
)

// PingRegistry asks the codec's registry, which it must have, a question that needs no schema.
func (c *Codec) PingRegistry(ctx context.Context) error {
	if _, err := c.registry.client.SupportedTypes(ctx); err != nil {
		return fmt.Errorf("asking %s: %w; check the address and the credentials", c.registry.url, err)
	}
	return nil
}
