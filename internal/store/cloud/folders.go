package cloud

import "context"

// Shake implements store.Store. A bucket has no empty folders, and its deletions are durable.
func (*Bucket) Shake(context.Context, string) error { return nil }
