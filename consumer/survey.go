package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/config"
)

type partition struct {
	topic  string
	number int32
}

func (p partition) String() string { return fmt.Sprintf("%s/%d", p.topic, p.number) }

// offsets is an offset for each of some partitions.
type offsets map[partition]int64

func (o offsets) sorted() []partition {
	return slices.SortedFunc(maps.Keys(o), func(a, b partition) int {
		return cmp.Or(strings.Compare(a.topic, b.topic), cmp.Compare(a.number, b.number))
	})
}

// survey is what the brokers hold. It has a client of its own, so that nothing it says is cached.
type survey struct {
	*kadm.Client
	brokers int
	// identities tells each topic that exists from others of the same name.
	identities map[string]string
	// end is the high watermark.
	earliest, end offsets
}

const (
	byTopicID   = "topic:"
	byClusterID = "cluster:"
	// absent is the identity of a topic that the config names and the brokers lack.
	absent = "absent"
)

func topicIdentity(id [16]byte) string { return byTopicID + uuid.UUID(id).String() }

// differ reports whether two identities are surely of different topics. A broker may gain topic ids in an upgrade.
func differ(a, b string) bool {
	return a != b && a != absent && b != absent && strings.HasPrefix(a, byTopicID) == strings.HasPrefix(b, byTopicID)
}

// withSurvey calls use with the source's topics as they are now.
func (k *Kafka) withSurvey(ctx context.Context, use func(*survey) error) error {
	client, err := kgo.NewClient(append(slices.Clip(k.Connection), kgo.RetryTimeout(5*time.Second))...)
	if err != nil {
		return &StopError{err}
	}
	defer client.Close()
	s := &survey{Client: kadm.NewClient(client), identities: map[string]string{}}
	metadata, err := s.Metadata(ctx, k.Source.Kafka.Topics...)
	if err != nil {
		return k.explain(err)
	}
	s.brokers = len(metadata.Brokers)
	pattern := regexp.MustCompile(k.Source.Kafka.Pattern())
	for name, topic := range metadata.Topics {
		switch {
		case !pattern.MatchString(name), k.Source.Kafka.TopicPattern != "" && topic.IsInternal, errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		case topic.Err != nil:
			return k.explain(fmt.Errorf("topic %s: %w", name, topic.Err))
		case topic.ID != kadm.TopicID{}:
			s.identities[name] = topicIdentity(topic.ID)
		default:
			s.identities[name] = byClusterID + metadata.Cluster
		}
	}
	if s.earliest, err = s.list(ctx, s.ListStartOffsets); err != nil {
		return k.explain(err)
	}
	if s.end, err = s.list(ctx, s.ListEndOffsets); err != nil {
		return k.explain(err)
	}
	return use(s)
}

func (s *survey) list(ctx context.Context, how func(context.Context, ...string) (kadm.ListedOffsets, error)) (offsets, error) {
	found := offsets{}
	if len(s.identities) == 0 { // no topics would mean all
		return found, nil
	}
	listed, err := how(ctx, slices.Collect(maps.Keys(s.identities))...)
	if err = cmp.Or(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("listing offsets: %w", err)
	}
	listed.Each(func(o kadm.ListedOffset) { found[partition{o.Topic, o.Partition}] = o.Offset })
	return found, nil
}

// resolve returns the offset at a start in each partition.
func (s *survey) resolve(ctx context.Context, start config.Start) (offsets, error) {
	if start == (config.Start{}) {
		return s.earliest, nil
	}
	// The stable end, since a transaction that is open there may yet commit.
	resolved, err := s.list(ctx, s.ListCommittedOffsets)
	if err != nil || start.Latest {
		return resolved, err
	}
	after, err := s.list(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return s.ListOffsetsAfterMilli(ctx, start.Time.UnixMilli(), topics...)
	})
	for p, offset := range after {
		if offset >= 0 {
			resolved[p] = min(resolved[p], offset)
		}
	}
	return resolved, err
}

// explain adds the likely way out to an error from the brokers.
func (k *Kafka) explain(err error) error {
	_, isAuthErr := errors.AsType[*kadm.AuthError](err)
	hint := "check that they are running and can be reached"
	switch text := err.Error(); {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism):
		hint = "check the credentials and the mechanism"
	case isAuthErr && k.Source.EventHubs != nil:
		hint = "the key or identity needs the Listen right, and the namespace a tier above Basic"
	case isAuthErr, errors.Is(err, kerr.GroupAuthorizationFailed):
		hint = "allow this user to describe and read the topics, and to read the consumer group"
	case errors.Is(err, kerr.InvalidSessionTimeout):
		hint = "set session_timeout within the brokers' group.min.session.timeout.ms and its maximum"
	case strings.Contains(text, "tls:"), strings.Contains(text, "x509:"):
		hint = "check tls: whether this port uses it, the ca, and the client's cert and key"
	case errors.Is(err, io.EOF), strings.Contains(text, "connection reset"):
		hint = "the broker hung up, so check whether this port needs tls or sasl, and the credentials"
	}
	return fmt.Errorf("brokers %s: %w; %s", strings.Join(k.Source.Kafka.Brokers, ","), err, hint)
}
