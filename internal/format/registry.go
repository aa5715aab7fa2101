package format

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"streamer/internal/config"
)

// OutageError says that a message cannot be decoded for now, through no fault of its own.
type OutageError struct{ error }

func (e *OutageError) Unwrap() error { return e.error }

// schemaID is how a message names its schema: by number, or by GUID.
type schemaID struct {
	number int
	guid   string
}

// registry fetches each schema once. It is safe for concurrent use.
type registry struct {
	client *sr.Client
	url    string
	// fetching is held while asking, so that workers that meet a new id together ask once.
	fetching sync.Mutex
	schemas  sync.Map // of schemaID to registered
	refusals int
}

type registered struct {
	// schema is nil for JSON.
	schema schema
	// err says that the id is of no use. It is believed for a while, since a schema may yet be copied to this registry.
	err   error
	until time.Time
}

func newRegistry(c *config.Registry) (*registry, error) {
	tls, err := c.TLS.Load()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls}
	options := []sr.ClientOpt{sr.URLs(c.URL), sr.HTTPClient(&http.Client{Transport: transport, Timeout: 10 * time.Second})}
	if c.Username != "" {
		options = append(options, sr.BasicAuth(c.Username, c.Password))
	} else if c.Token != "" {
		options = append(options, sr.BearerToken(c.Token))
	}
	client, err := sr.NewClient(options...)
	return &registry{client: client, url: c.URL}, err
}

func (r *registry) cached(id schemaID) (registered, bool) {
	stored, _ := r.schemas.Load(id)
	found, ok := stored.(registered)
	return found, ok && (found.err == nil || time.Now().Before(found.until))
}

func (r *registry) schema(id schemaID) (schema, error) {
	if found, ok := r.cached(id); ok {
		return found.schema, found.err
	}
	r.fetching.Lock()
	defer r.fetching.Unlock()
	found, ok := r.cached(id)
	if ok {
		return found.schema, found.err
	}
	found.schema, found.err = r.fetch(context.Background(), id)
	if _, isOutage := errors.AsType[*OutageError](found.err); isOutage {
		return nil, found.err
	}
	const mostRefusals = 10_000 // bytes that are no header at all give ids without end
	if found.until = time.Now().Add(10 * time.Second); found.err != nil {
		if r.refusals++; r.refusals%mostRefusals == 0 {
			r.schemas.Clear()
		}
	}
	r.schemas.Store(id, found)
	return found.schema, found.err
}

func (r *registry) fetch(ctx context.Context, id schemaID) (schema, error) {
	var found sr.SubjectSchema
	var err error
	name := id.guid
	if name != "" {
		found, err = r.client.SchemaByGUID(ctx, name)
	} else {
		name = fmt.Sprint(id.number)
		found.Schema, err = r.client.SchemaByID(ctx, id.number)
	}
	// Only the registry's own word counts: a bare 404 may be a wrong address.
	const schemaNotFound = 40403
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.ErrorCode == schemaNotFound {
		return nil, fmt.Errorf("the registry has no schema %s; is it the one that the producer uses?", name)
	}
	sources, order := map[string]string{}, []string(nil)
	if err == nil {
		err = r.references(ctx, found.Schema, sources, &order)
	}
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		err = fmt.Errorf("status %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	if err != nil {
		return nil, &OutageError{fmt.Errorf("asking the registry at %s for schema %s: %w", r.url, name, err)}
	}
	var parsed schema
	switch found.Type {
	case sr.TypeJSON:
	case sr.TypeProtobuf:
		sources["registered.proto"] = found.Schema.Schema
		parsed, err = parseRegisteredProto("registered.proto", sources)
	default:
		parsed, err = parseAvro(found.Schema.Schema, order...)
	}
	if err != nil {
		return nil, fmt.Errorf("the registry's schema %s: %w", name, err)
	}
	return parsed, nil
}

// references gathers what a schema refers to, by name and with each after those that it refers to itself.
func (r *registry) references(ctx context.Context, of sr.Schema, byName map[string]string, order *[]string) error {
	for _, reference := range of.References {
		if _, seen := byName[reference.Name]; seen {
			continue
		}
		found, err := r.client.SchemaByVersion(ctx, reference.Subject, reference.Version)
		if err != nil {
			return err
		}
		byName[reference.Name] = found.Schema.Schema
		if err := r.references(ctx, found.Schema, byName, order); err != nil {
			return err
		}
		if !slices.Contains(*order, found.Schema.Schema) {
			*order = append(*order, found.Schema.Schema)
		}
	}
	return nil
}
