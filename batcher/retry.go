package batcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
)

// Retrier tries work again after a fault, with growing pauses, and keeps Health up to date.
type Retrier struct {
	Health *Health
	// Patience is how long a fault is retried before giving up; zero is for ever.
	Patience time.Duration
}

// retries is one run of faults.
type retries struct {
	Retrier
	delays  *backoff.ExponentialBackOff
	started time.Time
}

func (r Retrier) newRetries() *retries {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 50*time.Millisecond, 5*time.Second
	return &retries{Retrier: r, delays: delays}
}

// IsPermanent reports whether trying again cannot mend err.
func IsPermanent(err error) bool {
	_, stopped := errors.AsType[*consumer.StopError](err)
	_, misconfigured := errors.AsType[*config.Error](err)
	return stopped || misconfigured || errors.Is(err, journal.ErrVoid) || errors.Is(err, journal.ErrUnreadable) ||
		errors.Is(err, errGaveUp) || errors.Is(err, ErrFailureRate)
}

var errGaveUp = errors.New("gave up")

// after reports a fault and waits. It returns an error if there is to be no further try.
func (r *retries) after(ctx context.Context, kind Fault, err error) error {
	if r.started.IsZero() {
		r.started = time.Now()
	}
	switch {
	case IsPermanent(err):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", context.Cause(ctx), err)
	case r.Patience > 0 && time.Since(r.started) > r.Patience:
		return fmt.Errorf("%w after %s: %w", errGaveUp, r.Patience, err)
	}
	r.Health.Report(kind, err)
	r.pause(ctx)
	return nil
}

func (r *retries) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(r.delays.NextBackOff()):
	}
}

// retry calls try until it succeeds, fails for good, or patience or ctx ends.
func (r Retrier) retry(ctx context.Context, kind Fault, try func() error) error {
	for retries := r.newRetries(); ; {
		err := try()
		if err == nil || errors.Is(err, journal.ErrVoid) {
			r.Health.Report(kind, nil)
			return err
		}
		if err := retries.after(ctx, kind, err); err != nil {
			return err
		}
	}
}

// Open is retry for work on the journal outside a pipeline.
func (r Retrier) Open(ctx context.Context, try func() error) error {
	return r.retry(ctx, faultCommitting, try)
}
